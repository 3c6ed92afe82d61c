package netfault

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"strings"
	"testing"
	"time"
)

func TestAFaultNamesWhatToMend(t *testing.T) {
	unverified := func(leaf x509.Certificate, sent int) error {
		leaf.RawIssuer, leaf.Issuer = []byte("issuer"), pkix.Name{CommonName: "R11"}
		return &tls.CertificateVerificationError{UnverifiedCertificates: make([]*x509.Certificate, sent), Err: x509.UnknownAuthorityError{Cert: &leaf}}
	}
	withIssuer := x509.Certificate{IssuingCertificateURL: []string{"http://ca.example/r11"}}
	expired := x509.CertificateInvalidError{Reason: x509.Expired, Cert: &x509.Certificate{NotAfter: time.Date(2020, 3, 4, 5, 0, 0, 0, time.UTC)}}
	for _, tt := range []struct {
		err  error
		kind Kind
		text string
	}{
		{unverified(withIssuer, 1), IssuerMissing, `does not send the intermediate certificate "R11"`},
		{unverified(withIssuer, 2), Untrusted, "unknown authority"},
		{unverified(x509.Certificate{}, 1), Untrusted, "if that is an intermediate one"},
		{expired, Expired, "to 2020-03-04"},
		{errors.New("Forbidden"), ProxyDenied, "the proxy proxy.example:3128 refused the connection to r.example: Forbidden"},
		{&net.OpError{Op: "proxyconnect", Err: tls.RecordHeaderError{RecordHeader: [5]byte([]byte("HTTP/"))}}, ProxyDenied, "proxy.example:3128 speaks plain HTTP"},
	} {
		progress := Progress{Proxy: "proxy.example:3128", Target: "r.example"}
		progress.GetConn("")
		if fault := progress.Classify(tt.err); fault.Kind != tt.kind || !strings.Contains(fault.Text, tt.text) || fault.Passing {
			t.Errorf("got %q (%s), want %q (%s)", fault.Text, fault.Kind, tt.text, tt.kind)
		}
	}
}
