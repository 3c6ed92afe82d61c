package pullsecrets

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

const (
	parallelReads = 32

	configType, configKey = "kubernetes.io/dockerconfigjson", ".dockerconfigjson"
	legacyType, legacyKey = "kubernetes.io/dockercfg", ".dockercfg"
)

// A snapshot is a workload's secrets at one moment.
type snapshot struct {
	secrets []*secret
	files   []*authfile.File // of secrets
	notes   []string
	failure *keychain.Error // for an image that nothing matches
	unread  *keychain.Error // the API server's failure to give a secret that might have matched
	until   time.Time
}

// A secret is what became of reading one.
type secret struct {
	source  string
	sum     [sha256.Size]byte
	file    *authfile.File
	usable  bool
	note    string
	failure *keychain.Error
	fromAPI bool // the failure is the API server's
}

// read gets the ServiceAccount and all the secrets in parallel. Those that are
// unchanged since old are not parsed again.
func read(ctx context.Context, reader cluster.Reader, w keychain.Workload, old *snapshot) *snapshot {
	snap := new(snapshot)
	parsed := map[[sha256.Size]byte]*authfile.File{}
	if old != nil {
		for _, s := range old.secrets {
			if s.usable {
				parsed[s.sum] = s.file
			}
		}
	}

	var group errgroup.Group
	group.SetLimit(parallelReads)
	seen := map[string]bool{"": true} // the API allows an empty name, and the kubelet skips it
	start := func(names []string, mounted bool) {
		for _, name := range names {
			if seen[name] {
				continue
			}
			seen[name] = true
			s := &secret{source: "secret " + w.Namespace + "/" + scrub.Name(name), file: new(authfile.File)}
			snap.secrets = append(snap.secrets, s)
			group.Go(func() error {
				s.read(ctx, reader, w.Namespace, name, mounted, parsed)
				return nil
			})
		}
	}
	account := new(secret) // only for its note or failure
	func() {
		defer group.Wait() //nolint:errcheck // each secret holds its own outcome
		if !w.IgnorePullSecrets {
			start(w.PullSecrets, false)
		}
		if name := w.ServiceAccountName(); name != "" && (w.UseMountSecrets || !w.IgnorePullSecrets) {
			account.source = kube.AccountName(w.Namespace, name)
			sa, err := reader.ServiceAccount(ctx, w.Namespace, name)
			if account.failed(err, "serviceaccounts", w.Namespace) {
				return
			}
			if !w.IgnorePullSecrets {
				start(sa.PullSecrets, false)
			}
			if w.UseMountSecrets {
				start(sa.MountSecrets, true)
			}
		}
	}()

	snap.until = time.Now().Add(maxAge)
	for _, s := range snap.secrets {
		snap.files = append(snap.files, s.file)
		snap.include(s)
	}
	snap.include(account)
	if len(snap.notes) > maxNotes {
		snap.notes = append(slices.Clip(snap.notes[:maxNotes]), "more secrets have problems")
	}
	return snap
}

func (snap *snapshot) include(s *secret) {
	if s.note != "" {
		snap.notes = append(snap.notes, s.note)
	}
	if s.file != nil {
		for _, note := range s.file.Notes {
			snap.notes = append(snap.notes, s.source+": "+note)
		}
	}
	if s.failure != nil {
		snap.notes = append(snap.notes, s.failure.Message)
		snap.failure = cause.MoreTelling(snap.failure, s.failure)
		if s.fromAPI {
			snap.unread = cause.MoreTelling(snap.unread, s.failure)
		}
		if keychain.Transient(s.failure) {
			snap.until = time.Now().Add(time.Second) // no longer than the chain's shortest backoff
		}
	}
}

func (s *secret) read(ctx context.Context, reader cluster.Reader, namespace, name string, mounted bool, parsed map[[sha256.Size]byte]*authfile.File) {
	returned := true
	defer func() { // the chain cannot catch a panic or runtime.Goexit on this goroutine
		if r := recover(); r != nil {
			s.failure = &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "reading " + s.source + ": panic: " + scrub.Text(fmt.Sprint(r))}
		} else if !returned {
			s.failure = &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "reading " + s.source + ": the reader called runtime.Goexit"}
		}
	}()
	if !kubename.Valid(name) {
		s.note = fmt.Sprintf("%q is not the name of a secret in namespace %s", scrub.Name(name), namespace)
		return
	}
	returned = false
	object, err := reader.Secret(ctx, namespace, name)
	if returned = true; s.failed(err, "secrets", namespace) {
		return
	}

	key, parse := configKey, authfile.ParseAuths
	switch {
	case object.Type == configType:
	case object.Type == legacyType:
		key, parse = legacyKey, authfile.ParseLegacy
	case mounted && object.Data[configKey] == nil && object.Data[legacyKey] == nil:
		return // most mounted secrets are for something else
	default:
		want := configType
		if object.Data[legacyKey] != nil {
			want = legacyType
		}
		s.note = fmt.Sprintf("%s has type %s, and needs type %s", s.source, scrub.Name(cmp.Or(object.Type, "Opaque")), want)
		return
	}
	data := object.Data[key]
	if len(data) == 0 {
		s.note = fmt.Sprintf("%s has no %s", s.source, key)
		return
	}
	s.sum = sha256.Sum256(slices.Concat([]byte(key), data))
	file, ok := parsed[s.sum]
	if !ok {
		if file, err = parse(data); err != nil {
			s.failure = broken(s.source, err)
			return
		}
	}
	s.file, s.usable = file, true
}

// failed records an API error, if there is one.
func (s *secret) failed(err error, resource, namespace string) bool {
	switch {
	case errors.Is(err, cluster.ErrNotFound):
		s.note = s.source + " not found"
	case errors.Is(err, cluster.ErrForbidden):
		s.note = s.source + " is forbidden: " + kube.Forbidden("get", resource, namespace)
	case err != nil:
		s.failure, s.fromAPI = kube.Failure("reading "+s.source, err), true
	}
	return err != nil
}
