package clientgo

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

const maxMessage = 32768 // the API's limit

var isReason = kube.Pattern(`[A-Za-z]([A-Za-z0-9_,:]{0,998}[A-Za-z0-9_])?`)

// StatusCondition returns a condition that is True, with the reason "Healthy",
// unless the status is degraded. It is equal for as long as the same things are
// wrong. meta.SetStatusCondition fills in its LastTransitionTime. For an object that
// a tenant can read, give it the Status of that workload's view.
func StatusCondition(conditionType string, status keychain.Status) metav1.Condition {
	// No scopes: which of them are asked for changes, and tenants choose them.
	var failures []keychain.Error
	for _, row := range status.Rows {
		if row.State == keychain.StateDegraded {
			failures = append(failures, keychain.Error{Reason: row.Reason, Provider: row.Provider, Message: row.Message, Hint: row.Hint})
		}
	}
	if len(failures) == 0 {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Healthy"}
	}
	lines := make([]string, len(failures))
	for i := range failures {
		lines[i] = failures[i].Error()
	}
	first := failures[slices.Index(lines, slices.Min(lines))]
	slices.Sort(lines)
	return failing(conditionType, first.Reason, strings.Join(slices.Compact(lines), "\n"))
}

// ErrorCondition returns a condition that is True, with the reason "Succeeded", for
// nil, and else False with the error's Reason and its [keychain.TenantMessage]. It
// is equal for as long as the same thing is wrong. meta.SetStatusCondition fills in
// its LastTransitionTime.
func ErrorCondition(conditionType string, err error) metav1.Condition {
	if err == nil {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Succeeded"}
	}
	return failing(conditionType, keychain.ReasonOf(err), keychain.TenantMessage(err))
}

func failing(conditionType string, reason keychain.Reason, message string) metav1.Condition {
	if !isReason(string(reason)) {
		reason = "Failed"
	}
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: string(reason), Message: scrub.Clip(strings.ToValidUTF8(message, "?"), maxMessage)}
}
