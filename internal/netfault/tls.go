package netfault

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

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
	if unknown, ok := errs.AsType[x509.UnknownAuthorityError](err); ok {
		failed, _ := errs.AsType[*tls.CertificateVerificationError](err)
		return describeUnknownAuthority(unknown.Cert, failed != nil && len(failed.UnverifiedCertificates) == 1)
	}
	if name, ok := errs.AsType[x509.HostnameError](err); ok {
		return WrongName, "its certificate is for another name: " + scrub.Text(strings.TrimPrefix(name.Error(), "x509: "))
	}
	if invalid, ok := errs.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		from, to := invalid.Cert.NotBefore.UTC().Format(time.DateOnly), invalid.Cert.NotAfter.UTC().Format(time.DateOnly)
		return Expired, "its certificate has expired or is not yet valid: it is valid from " + from + " to " + to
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

// describeUnknownAuthority is for the last certificate that a server has sent. One that came alone looks the same whether
// a private root or an intermediate has signed it. Only the latter mostly says where its issuer is found, or has an issuer of that name.
func describeUnknownAuthority(last *x509.Certificate, alone bool) (Kind, string) {
	const text = "its certificate is signed by an unknown authority"
	if !alone || last == nil || bytes.Equal(last.RawIssuer, last.RawSubject) {
		return Untrusted, text
	}
	issuer := scrub.Text(last.Issuer.CommonName)
	if len(last.IssuingCertificateURL) > 0 || strings.Contains(strings.ToLower(issuer), "intermediate") {
		return IssuerMissing, fmt.Sprintf("its certificate chain is incomplete: the server does not send the intermediate certificate %q", issuer)
	}
	return Untrusted, fmt.Sprintf("%s, %q; if that is an intermediate one, the chain that the server sends is incomplete", text, issuer)
}
