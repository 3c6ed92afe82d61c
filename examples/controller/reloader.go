package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

const reloadInterval = 5 * time.Second

// A reloader keeps a resolver in step with a directory of mirror and TLS
// settings. Any goroutine may use current; the other fields belong to Start.
type reloader struct {
	current atomic.Pointer[resolve.Resolver]

	dir   string
	chain *keychain.Chain
	opts  resolve.Options
	log   *slog.Logger
	// changed is called after current has been replaced.
	changed func()

	checksum  [sha256.Size]byte // of the files that current was made from
	closeIdle func()            // closes the idle connections of current
	lastError string            // so that a lasting failure is logged once
}

// newReloader fails if dir is broken. If dir is "", it reads nothing.
func newReloader(dir string, chain *keychain.Chain, opts resolve.Options, log *slog.Logger) (*reloader, error) {
	r := &reloader{dir: dir, chain: chain, opts: opts, log: log, changed: func() {}, closeIdle: func() {}}
	if dir == "" {
		r.replace(nil)
		return r, nil
	}
	return r, r.reload()
}

// Start follows the directory until ctx ends. It implements manager.Runnable.
func (r *reloader) Start(ctx context.Context) error {
	for r.dir != "" {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(reloadInterval):
			r.poll()
		}
	}
	return nil
}

// poll is reload for a running controller, which logs a failure and carries on.
func (r *reloader) poll() {
	switch err := r.reload(); {
	case err == nil:
		r.lastError = ""
	case err.Error() != r.lastError:
		r.lastError = err.Error()
		r.log.Error("keeping the last good registry configuration", "error", err)
	}
}

// reload replaces the resolver if the files have changed and are good.
func (r *reloader) reload() error {
	before, err := scanHostsDir(r.dir)
	if err != nil || before.checksum == r.checksum {
		return err
	}
	config, err := hosts.Load(before.files)
	err = cmp.Or(err, config.Err())
	// An update in the meantime could have given Load some files of each version.
	if after, _ := scanHostsDir(r.dir); after.checksum != before.checksum {
		return errors.New(r.dir + " changed while it was being read")
	}
	if err != nil {
		return err
	}
	r.checksum = before.checksum
	r.replace(config)
	r.changed()
	r.log.Info("loaded the registry configuration", "files", before.files)
	return nil
}

// replace makes a new resolver, and closes the idle connections of the old one.
// Those of lookups still in flight are left to the transport's idle timeout.
func (r *reloader) replace(config *hosts.Config) {
	// A resolver makes a transport for each host with TLS settings of its own, and passes them all to Wrap.
	var transports sync.Map
	opts := r.opts
	opts.Hosts = config
	opts.Wrap = func(next http.RoundTripper) http.RoundTripper {
		if transport, ok := next.(*http.Transport); ok {
			transports.Store(transport, nil)
		}
		return next
	}
	r.current.Store(resolve.New(r.chain, opts))
	r.closeIdle()
	r.closeIdle = func() {
		for transport := range transports.Range {
			transport.(*http.Transport).CloseIdleConnections()
		}
	}
}
