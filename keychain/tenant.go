package keychain

import (
	"cmp"
	"context"
	"errors"
	"strings"
)

// What a tenant reads in place of text that is not known to be safe.
const (
	operatorFailure = "a credential source of the operator's has failed"
	operatorHint    = "add a pull secret, or ask the operator, whose log has the cause"
	unknownFailure  = "ask the operator, whose log has the cause"
)

// A TenantText is the message and the hint of a failure, as a tenant may read them.
// They hold nothing of the operator's or of another tenant's: no path, role, account or
// address, nothing that a server said to their credentials, and no Go option.
type TenantText struct {
	Message, Hint string
}

// ShowToTenant sets e.Tenant to e's own Message and Hint, and returns e. It is for a
// failure whose whole text is about the workload's own objects.
func (e *Error) ShowToTenant() *Error {
	e.Tenant = TenantText{e.Message, e.Hint}
	return e
}

// TenantError returns an [*Error] that is safe to show a tenant, however it is then
// printed or wrapped. It has the Reason, Transient and RetryAfter of err. For nil it returns nil.
//
// Its text is made anew, from the failures of lookups that err is or wraps: their
// targets, what became of the workload's own sources, and of the process's only the
// provider's name and the outcome. No other text of err is kept, not even a wrapper's.
// So if err has been flattened, as by %v, the tenant is told only to ask the operator.
func TenantError(err error) error {
	if err == nil {
		return nil
	}
	failures := failuresIn(err)
	shown := &Error{Reason: ReasonOf(err), Message: unknownFailure}
	if len(failures) > 0 {
		shown = failures[0].forTenant()
	}
	if len(failures) > 1 {
		texts := []string{strings.TrimPrefix(shown.Error(), string(shown.Reason)+": ")}
		for _, failure := range failures[1:] {
			texts = append(texts, failure.forTenant().Error())
		}
		shown = &Error{Reason: shown.Reason, RetryAfter: shown.RetryAfter, Message: strings.Join(texts, "\n")}
	}
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) {
			shown.Err = ended
		}
	}
	return shown.ShowToTenant()
}

// TenantMessage returns the text of [TenantError], for a condition or an Event. For nil it returns "".
func TenantMessage(err error) string {
	if err == nil {
		return ""
	}
	return TenantError(err).Error()
}

func (e *Error) forTenant() *Error {
	return &Error{
		Reason: e.Reason, Provider: e.Provider, Target: e.Target, RetryAfter: e.RetryAfter,
		Message: cmp.Or(e.Tenant.Message, unknownFailure), Hint: e.Tenant.Hint,
		Trace: e.tenantTrace, tenantTrace: e.tenantTrace,
	}
}

// tenantText returns what a tenant reads of a provider's failure. lent is set if that may be the process's identity.
func tenantText(failure *Error, lent bool) TenantText {
	if lent && failure.Reason != Canceled {
		return TenantText{operatorFailure, operatorHint}
	}
	return TenantText{cmp.Or(failure.Tenant.Message, unknownFailure), failure.Tenant.Hint}
}
