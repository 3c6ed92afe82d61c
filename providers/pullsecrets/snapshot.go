package pullsecrets

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

const parallelReads = 32

// A snapshot is a workload's secrets at one moment. It is never changed once it is read.
type snapshot struct {
	files   []*authfile.File // of the secrets that can be used
	sources []string         // their names
	groups  []int            // see outcome
	notes   []string
	failure *keychain.Error // for an image that nothing matches
	unread  *keychain.Error // why a secret that might have matched was not read
}

// A snapshotRead is the reading of one workload's secrets. Only bytes is shared between goroutines.
type snapshotRead struct {
	*provider
	workload keychain.Workload
	bytes    atomic.Int64 // of the secrets so far
}

// read gets the ServiceAccount and all the secrets in parallel.
func (p *provider) read(ctx context.Context, w keychain.Workload) keychain.Reading[*snapshot] {
	r := &snapshotRead{provider: p, workload: w}
	ctx, requests := kube.CountRequests(ctx)
	secrets, account := r.all(ctx)
	snap, size := new(snapshot), 0
	if r.bytes.Load() > textfile.MaxSize {
		tooLarge := &keychain.Error{
			Reason: keychain.InvalidConfig, Message: "the secrets together are larger than the limit of 16 MiB", Hint: "name only those that the images need",
		}
		secrets = []*outcome{{failure: tooLarge.ShowToTenant()}}
	}
	for _, s := range secrets {
		if snap.include(s); s.file != nil {
			snap.files, snap.sources, size = append(snap.files, s.file), append(snap.sources, s.source), size+s.file.Size()
			snap.groups = append(snap.groups, s.group)
		}
	}
	snap.include(account)
	if len(snap.notes) > maxNotes {
		snap.notes = append(slices.Clone(snap.notes[:maxNotes]), "more secrets have problems")
	}

	life := maxAge
	if snap.failure != nil && keychain.Transient(snap.failure) {
		life = time.Second // no longer than the chain's shortest backoff
	}
	reading := keychain.Reading[*snapshot]{Value: snap, Until: time.Now().Add(life), Size: size}
	if requests.Load() > 0 { // so that a workload which is refused again and again does not flood the API server
		reading.RereadEvery = time.Second
	}
	return reading
}

// all returns what became of each secret, in order, and of the ServiceAccount.
func (r *snapshotRead) all(ctx context.Context) (secrets []*outcome, account *outcome) {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	defer group.Wait() //nolint:errcheck // each secret has its own outcome

	seen := map[string]*outcome{"": {}} // the API allows an empty name, and the kubelet skips it
	start := func(names []string, mounted bool) {
		for _, name := range names {
			if seen[name] != nil {
				continue
			}
			s := new(outcome)
			seen[name] = s
			secrets = append(secrets, s)
			group.Go(func() error {
				if err := <-flight.Catch(func() { r.secret(ctx, s, name, mounted) }); err != nil { // the chain cannot catch it on this goroutine
					s.failure = &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "reading " + s.source + ": " + scrub.Text(err.Error())}
					s.unread = s.failure
				}
				return nil
			})
		}
	}

	w, account := r.workload, new(outcome)
	if !w.IgnorePullSecrets {
		start(w.PullSecrets, false)
	}
	name := w.ServiceAccountName()
	if name == "" || (w.IgnorePullSecrets && !w.UseMountSecrets) {
		return secrets, account
	}
	account.source = kube.AccountName(w.Namespace, name)
	sa, err := r.opts.Cluster.ServiceAccount(ctx, w.Namespace, name)
	if account.failed(err, "serviceaccounts", w.Namespace) {
		return secrets, account
	}
	if !w.IgnorePullSecrets {
		start(sa.PullSecrets, false)
	}
	if !w.UseMountSecrets {
		return secrets, account
	}
	start(sa.MountSecrets, true)
	if r.opts.MountSecretsFirst {
		for _, name := range sa.MountSecrets {
			seen[name].group = -1
		}
	}
	return secrets, account
}

// include adds an object's problems to the snapshot.
func (snap *snapshot) include(o *outcome) {
	if o.note != "" {
		snap.notes = append(snap.notes, o.note)
	}
	if o.file != nil {
		for _, note := range o.file.Notes {
			snap.notes = append(snap.notes, o.source+": "+note)
		}
	}
	if o.failure != nil {
		snap.notes = append(snap.notes, cmp.Or(o.failure.Tenant.Message, o.source+" could not be read")) // a tenant reads the notes
		snap.failure = cause.MoreTelling(snap.failure, o.failure)
	}
	if o.unread != nil {
		snap.unread = cause.MoreTelling(snap.unread, o.unread)
	}
}
