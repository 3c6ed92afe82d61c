package netfault

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// describeTLS returns Other for an error that is not about TLS.
func describeTLS(err error) (Kind, string) {
	header, badHeader := errs.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, http.ErrSchemeMismatch), badHeader && string(header.RecordHeader[:]) == "HTTP/":
		return PlainHTTP, "it speaks plain HTTP"
	case badHeader:
		return Handshake, "it does not speak TLS"
	}
	if _, ok := errs.AsType[x509.UnknownAuthorityError](err); ok {
		return Untrusted, "its certificate is signed by an unknown authority"
	}
	if name, ok := errs.AsType[x509.HostnameError](err); ok {
		return WrongName, "its certificate is for another name: " + scrub.Text(strings.TrimPrefix(name.Error(), "x509: "))
	}
	if invalid, ok := errs.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return Expired, "its certificate has expired or is not yet valid"
	}
	if failed, ok := errs.AsType[*tls.CertificateVerificationError](err); ok {
		return Untrusted, scrub.Text(failed.Err.Error())
	}

	// crypto/tls does not export the alerts that it receives: https://www.rfc-editor.org/rfc/rfc8446#section-6.2
	switch _, alert, received := strings.Cut(err.Error(), "remote error: tls: "); {
	case alert == "certificate required":
		return ClientCertificate, "it wants a client certificate"
	case strings.Contains(alert, "certificate"):
		return ClientCertificate, "it wants a client certificate that it trusts: " + scrub.Text(alert)
	case alert == "protocol version not supported", strings.Contains(err.Error(), "tls: server selected unsupported protocol version"):
		return OldVersion, "it offers no TLS version that this client accepts"
	case received:
		return Handshake, "it rejected the TLS handshake: " + scrub.Text(alert)
	}
	return Other, ""
}
