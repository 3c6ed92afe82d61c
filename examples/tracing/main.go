// Tracing prints the digest of an image, and on stderr an OpenTelemetry span for
// the lookup and for each of its requests.
//
//	tracing IMAGE
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: tracing IMAGE")
		os.Exit(2)
	}
	image, err := run(context.Background(), os.Args[1], nil, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "tracing:", err)
		os.Exit(1)
	}
	fmt.Println(image)
}

// run uses the real network if transport is nil.
func run(ctx context.Context, name string, transport http.RoundTripper, spans io.Writer) (resolve.Image, error) {
	exporter, err := stdouttrace.New(stdouttrace.WithWriter(spans))
	if err != nil {
		return resolve.Image{}, err
	}
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)).Tracer("ctxchain")

	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{Transport: transport, MetadataTransport: transport})...)
	defer chain.Close()
	resolver := resolve.New(chain, resolve.Options{
		Transport: transport,
		Wrap:      func(next http.RoundTripper) http.RoundTripper { return tracedTransport{next, tracer} },
	})

	ctx, span := tracer.Start(ctx, "Digest")
	defer span.End()
	image, err := resolver.Digest(ctx, name)
	if err != nil {
		span.SetStatus(codes.Error, err.Error()) // it holds no secret
	}
	return image, err
}

// A tracedTransport makes a span of each request. Unlike otelhttp's, it leaves out
// the URL's query, which for storage is a signed grant of access, and it sends no
// trace headers to registries that tenants choose.
type tracedTransport struct {
	next   http.RoundTripper
	tracer trace.Tracer
}

func (t tracedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	_, span := t.tracer.Start(req.Context(), req.Method, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("server.address", req.URL.Hostname()), attribute.String("url.path", req.URL.Path)))
	defer span.End()
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		span.SetStatus(codes.Error, "no response") // the lookup's error has the cause, with any secret taken out
		return nil, err
	}
	span.SetAttributes(attribute.Int("http.response.status_code", resp.StatusCode))
	return resp, nil
}
