package differential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/differential/genregistry"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

const blocked = keychain.Reason("Blocked")

// A comparison is one piece of work, as a peer does it and as ctxchain does.
// Both sides return the digest that they have resolved or written.
type comparison struct {
	// steps are the requests at which a fault may begin.
	steps []genregistry.Step
	// writes is set for a push or a copy. Other work sends no request for a blob.
	writes bool
	// peers are the ways in which a peer can do the work. It is enough that one succeeds.
	peers []peerFunc
	ours  func(context.Context, site, *resolve.Resolver) (string, error)
}

// A peerFunc does the work with one login, which is empty for anonymous access.
type peerFunc func(context.Context, site, authn.AuthConfig) (string, error)

// A site is a fresh instance of a generated registry, and the network that leads to it.
type site struct {
	*genregistry.Registry
	network http.RoundTripper
}

// upstream is the host of an ordinary public registry, which every site has too.
const upstream = "upstream.example"

func newSite(spec genregistry.Spec) site {
	registry := genregistry.New(spec)
	public := genregistry.New(genregistry.Spec{Host: upstream, Access: genregistry.Public, Ping: genregistry.PingOK, Manifest: spec.Manifest})
	return site{registry, genregistry.Network{registry, public}}
}

// image returns the name of the tag in one of the site's repositories.
func (s site) image(repo string) string { return s.Host() + "/" + repo + ":" + genregistry.Tag }

// An outcome is how one case went.
type outcome struct {
	peerSucceeded bool
	blocked       bool
	// problem says what ctxchain did wrong, if anything, and detail gives the evidence.
	problem, detail string
	peerLog, ourLog string
}

// run does the work on both sides. It must be called on a fake clock.
func (c comparison) run(spec genregistry.Spec) (o outcome) {
	want, peerSite, peerErr := c.runPeer(spec)
	o.peerSucceeded, o.peerLog = peerErr == nil, peerSite.Log()
	if peerErr != nil {
		o.peerLog += "\n\t" + peerErr.Error()
	} else if !peerSite.Faulted() {
		spec.FaultAt = "" // The peer has not shown that the fault can be survived.
	}

	ourSite := newSite(spec)
	chain := chainOf(spec, ourSite.Host())
	defer chain.Close()
	defer func() { o.ourLog = ourSite.Log() }()
	resolver := resolve.New(chain, resolve.Options{Transport: ourSite.network})
	guards := spec.Guards(c.writes)
	for _, round := range []struct {
		name string
		wait time.Duration
	}{{"cold", 0}, {"warm", 0}, {"after the tokens have expired", 2 * genregistry.TokenLife}} {
		time.Sleep(round.wait)
		ctx, cancel := patientContext()
		got, err := c.ours(ctx, ourSite, resolver)
		cancel()
		switch text := ourErrorText(err); {
		case spec.HasSecret(text):
			o.problem, o.detail = "a secret is in the error", text
		case peerErr != nil:
			// ctxchain may fail too, or do better.
		case keychain.ReasonOf(err) == blocked && len(guards) > 0:
			o.blocked = true
			continue
		case keychain.ReasonOf(err) == blocked:
			o.problem, o.detail = round.name+": Blocked, although no guard applies", err.Error()
		case err != nil && len(guards) > 0:
			o.problem, o.detail = round.name+": neither succeeded nor was Blocked", fmt.Sprintf("%v\nguarded features: %q", err, guards)
		case err != nil:
			o.problem, o.detail = round.name+": failed where the peer succeeds", err.Error()
		case got != want:
			o.problem, o.detail = round.name+": another digest than the peer's", fmt.Sprintf("got %q, want %q", got, want)
		default:
			continue
		}
		break
	}
	return o
}

// runPeer tries one login after another, as the kubelet does, and anonymous access
// if there is none. Each try has a registry of its own. Otherwise a bad login
// could use up the fault, and the peer would seem to have survived it.
func (c comparison) runPeer(spec genregistry.Spec) (digest string, last site, err error) {
	logins := spec.Logins()
	if len(logins) == 0 {
		logins = []authn.AuthConfig{{}}
	}
	for _, login := range logins {
		for _, peer := range c.peers {
			last = newSite(spec)
			ctx, cancel := patientContext()
			digest, err = peer(ctx, last, login)
			cancel()
			if err == nil {
				return digest, last, nil
			}
		}
	}
	return "", last, err
}

// patientContext has no deadline, so that ctxchain's default time limits apply.
// It is cancelled in the end, which turns a hang into a failure.
func patientContext() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(10*time.Minute, cancel)
	return ctx, cancel
}

// chainOf returns a chain with one provider for each of the client's logins.
func chainOf(spec genregistry.Spec, host string) *keychain.Chain {
	var providers []keychain.Provider
	for i, login := range spec.Logins() {
		providers = append(providers, keychain.Adapt(fmt.Sprint("login", i+1), oneLogin{host, login}))
	}
	return keychain.New(keychain.Options{}, providers...)
}

// oneLogin is a keychain that has a login for one registry.
type oneLogin struct {
	host  string
	login authn.AuthConfig
}

func (k oneLogin) Resolve(target authn.Resource) (authn.Authenticator, error) {
	if target.RegistryStr() != k.host || k.login == (authn.AuthConfig{}) {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(k.login), nil
}

// ourErrorText prints ctxchain's part of err, with its cause. It leaves out an
// error that go-containerregistry has made from a response that Transport passed on.
func ourErrorText(err error) string {
	ours, ok := errors.AsType[*keychain.Error](err)
	if !ok {
		return ""
	}
	return fmt.Sprintf("%v\n%+v\n%+v", ours, ours, ours.Err)
}
