package memhttp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

// Respond gives a fixed response. The names and values of its headers alternate.
func Respond(status int, body string, header ...string) Responder {
	return func(*http.Request) (*http.Response, error) {
		resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body))}
		for i := 0; i < len(header); i += 2 {
			resp.Header.Add(header[i], header[i+1])
		}
		return resp, nil
	}
}

// Redirect sends the client to location, with the same method and body.
func Redirect(location string) Responder {
	return Respond(http.StatusTemporaryRedirect, "", "Location", location)
}

// Fail gives err in place of a response.
func Fail(err error) Responder {
	return func(*http.Request) (*http.Response, error) { return nil, err }
}

// Handle lets a handler respond.
func Handle(handler http.Handler) Responder {
	return func(req *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, req)
		return recorder.Result(), nil
	}
}

// After lets next respond after a delay, unless the request's context ends first.
func After(delay time.Duration, next Responder) Responder {
	return func(req *http.Request) (*http.Response, error) {
		select {
		case <-time.After(delay):
			return next(req)
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
}

// Hang never responds.
func Hang(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}
