package podcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve"
)

// An advice is a cause and its fix. The zero value is none.
type advice struct{ cause, fix string }

// adviseOnKeyring reports whether the pod's secrets decide the verdict before any pull.
func (u *use) adviseOnKeyring() bool {
	k := u.keyring
	for _, s := range k.secrets {
		if s.broken != nil {
			u.fail(keychain.InvalidConfig, fmt.Sprintf("%s is broken, which stops each of the pod's pulls, whatever the registry: %v", u.sourceOf(s.name), s.broken),
				"mend the secret, or replace it, which drops any other login in it. "+u.replaceSecret(s))
			u.keyring.unread = nil
			return true
		}
	}
	switch {
	case k.unread == nil:
		return false
	case errors.Is(k.unread, cluster.ErrForbidden):
		u.fail(keychain.InvalidConfig, k.what+" is forbidden", "ask as someone who may read it; to see what you may do, run: "+u.kubectl("auth", "can-i", "--list"))
	default:
		u.fail(keychain.ProviderUnavailable, k.what+" could not be read: "+scrub.Text(k.unread.Error()), "ask again once that is mended")
	}
	u.verdict.Error.Err = k.unread
	u.verdict.Unknown = "the kubelet reads all of the pod's secrets, and any of them may help the pull or stop it"
	return true
}

// advise fills in the cause and the fix of a pull that has failed.
func (u *use) advise(ctx context.Context) {
	v := &u.verdict
	a := advice{v.Error.Message, v.Error.Hint}
	var better advice
	if u.isTurnedAway() || v.Error.Reason == keychain.Unauthorized {
		for _, find := range []func(context.Context) advice{u.misspeltKey, u.staleLogin, u.unusedAccount, u.keyOfMirror} {
			if better = find(ctx); better != (advice{}) {
				break
			}
		}
	}
	switch {
	case better != advice{}:
		a = better
	case v.Error.HintKind == hint.NodeSetting:
		better = a
	case len(v.NearTags) > 0:
		a.fix = "push that tag, or use one that exists: " + strings.Join(v.NearTags, ", ")
	case v.Error.Reason == keychain.Unauthorized && len(v.Reads) == 1:
		a = u.adviseOnLogins(ctx)
	case v.Error.Reason == keychain.RateLimited:
		a.fix = "wait, or give the pod a pull secret, since registries allow more to those who log in"
	case keychain.Transient(v.Error):
		a.fix = cmp.Or(a.fix, "try again; if it lasts, check that server and the network on the way to it")
	case errors.Is(v.Error, resolve.ErrGuarded):
		a.fix = "perhaps nothing, since the node does not have that guard"
	case errors.As(v.Error, new(*transport.Error)):
		a.fix = cmp.Or(a.fix, "ask the registry's operator about its answer")
	}
	if better == (advice{}) {
		a = u.withGenerousLookup(ctx, a)
	}
	v.Cause, v.Fix = a.cause, cmp.Or(a.fix, "remove that cause")
}

// worksWith reports whether the pull that has failed would get the manifest with other logins.
func (u *use) worksWith(ctx context.Context, logins []node.Login) bool {
	report, _ := u.pullWith(ctx, u.failed, logins)
	return len(report.Reads) > 0 && report.Reads[0].OK && !u.verdict.Reads[0].OK
}

// nearMisses returns the pod's logins that are meant for a repository, and that the kubelet does not take for the image's.
func (u *use) nearMisses(repository string) (near []node.Login) {
	matched := u.keyring.matched
	for _, login := range u.keyring.ofPod() {
		file := authfile.New(map[string]authn.AuthConfig{login.Key: *login.Config})
		if !slices.Contains(matched, login) && authfile.Kubelet(repository, file) != nil && len(near) < maxSecrets {
			near = append(near, login)
		}
	}
	return near
}

func (u *use) repository() string { return regname.Host(u.registry()) + "/" + reference.Path(u.name) }

func (u *use) registry() string { return reference.Domain(u.name) }

func (u *use) misspeltKey(ctx context.Context) advice {
	near := u.nearMisses(u.repository())
	if near == nil || !u.worksWith(ctx, near) {
		return advice{}
	}
	report, _ := u.pullWith(ctx, u.failed, near)
	login := near[max(slices.IndexFunc(near, func(l node.Login) bool { return l.Source == report.Source }), 0)]
	return advice{
		fmt.Sprintf("%s has a login that works, but its key is spelt %s, and the kubelet wants %s", login.Source, scrub.Name(login.Key), u.registry()),
		"spell the key so, or replace the secret, which drops any other login in it. " + u.replaceSecret(u.secretOf(login.Source)),
	}
}

func (u *use) staleLogin(ctx context.Context) advice {
	matched := u.keyring.matched
	if matched == nil || !u.worksWith(ctx, nil) {
		return advice{}
	}
	report, _ := u.pullWith(ctx, u.failed, nil)
	a := advice{fix: "remove that login, or correct it. " + u.mendLogin(matched[0])}
	a.cause = fmt.Sprintf("the login in %s does not work; the image needs none, but once a login matches, the kubelet never tries without one", matched[0].Source)
	if report.Source != "anonymous" {
		a.cause = fmt.Sprintf("the login in %s does not work, and hides the one in %s, which does", matched[0].Source, report.Source)
	}
	return a
}

func (u *use) unusedAccount(ctx context.Context) advice {
	account, _ := u.ServiceAccount(ctx, u.pod.Namespace, u.accountName()) // one that cannot be read has no secret to offer
	logins := u.keyringOf(ctx, account.PullSecrets).matched
	if u.isStatic() || logins == nil || !u.worksWith(ctx, logins) {
		return advice{}
	}
	cause := "ServiceAccount " + u.accountName() + " has a pull secret that works, but the pod does not list it, and the kubelet uses no other"
	if u.listed() != nil {
		return advice{cause, fmt.Sprintf("add %q to imagePullSecrets in the pod's template, since a pod that lists any gets none from its ServiceAccount", validNames(account.PullSecrets))}
	}
	return advice{cause, "create the pod again, since only a new pod gets its ServiceAccount's secrets. If a controller owns it, run:\n" + u.kubectl("delete", "pod", u.pod.Name)}
}

func (u *use) keyOfMirror(context.Context) advice {
	for _, host := range u.verdict.Reads[0].Hosts {
		if !host.Mirror || host.Reason != keychain.Unauthorized {
			continue
		}
		near := slices.DeleteFunc(u.keyring.ofPod(), func(l node.Login) bool { return authfile.Host(l.Key) != regname.Host(host.Host) })
		isCRIO := strings.HasPrefix(u.failed.runtime, string(node.CRIO))
		forCRIO := "put the mirror's login in the node's own auth file, which global_auth_file names in crio.conf"
		hasLogin := slices.ContainsFunc(u.keyring.ofNode, func(l node.Login) bool { return authfile.Host(l.Key) == regname.Host(host.Host) })
		if isCRIO && (hasLogin || (u.opts.NodeDockerConfig == nil && !u.opts.SameNetwork)) { // on OpenShift, the kubelet's file is CRI-O's too
			u.verdict.Unknown = cmp.Or(u.verdict.Unknown, "CRI-O's own auth file may have a login for the mirror")
		}
		switch {
		case len(near) > 0:
			a := advice{fmt.Sprintf("the mirror %s wants a login, and %s has one for it, but the kubelet matches keys only to the image's own registry, %s", host.Host, near[0].Source, u.registry()), forCRIO}
			if !isCRIO {
				a.fix = "key that login by the image's registry, since containerd then gives it to each mirror. " + u.replaceSecret(u.secretOf(near[0].Source))
			}
			return a
		case isCRIO:
			return advice{fmt.Sprintf("the mirror %s wants a login, and CRI-O gives a pod's only to the image's own registry: %s", host.Host, u.verdict.Error.Message), forCRIO}
		}
	}
	return advice{}
}

// adviseOnLogins is for a manifest that the registry would not show, where no other login that is known would work.
func (u *use) adviseOnLogins(ctx context.Context) advice {
	if a := u.refusedLogin(); a != (advice{}) {
		return a
	}
	cause := "the registry wants a login, and no pull secret has one for " + u.name.Name()
	if u.isStatic() {
		return advice{cause, "a static pod can name no secret and no ServiceAccount, so put the login in /var/lib/kubelet/config.json on its node"}
	}
	for _, s := range u.keyring.secrets {
		switch {
		case s.missing:
			return advice{"the registry wants a login, and " + u.sourceOf(s.name) + " does not exist", "create it. " + u.createSecret(s.name)}
		case !s.isForPulls():
			cause += fmt.Sprintf("; %s has the type %.80q, which the kubelet ignores", u.sourceOf(s.name), cmp.Or(s.object.Type, string(corev1.SecretTypeOpaque)))
		case len(s.logins) > 0:
			var keys []string
			for _, login := range s.logins[:min(len(s.logins), 3)] {
				keys = append(keys, scrub.Name(login.Key))
			}
			cause += fmt.Sprintf("; %s is for %.80q", u.sourceOf(s.name), keys)
		}
	}
	fix := u.addSecret(ctx)
	if u.mayHaveIdentity() {
		fix = "check the access of the node's own cloud identity first. If it has none, " + fix
	}
	return advice{cause, fix}
}

// refusedLogin is for a login that matches the image, and has not got in.
func (u *use) refusedLogin() advice {
	matched := u.keyring.matched
	for _, step := range u.verdict.Error.Trace {
		if step.Outcome != keychain.OutcomeRefused || step.Provider == "" {
			continue
		}
		a := advice{fmt.Sprintf("the registry refused the login in %s (%s)", step.Source, step.Message), "check that the repository exists and that this user may pull it"}
		if i := slices.IndexFunc(matched, func(l node.Login) bool { return l.Source == step.Source }); i >= 0 {
			a.fix += ". If the password is wrong, correct it. " + u.mendLogin(matched[i])
			if password := matched[i].Config.Password; password != strings.TrimSpace(password) {
				a.cause += "; its password begins or ends with white space, such as the line break that echo adds"
			}
		}
		return a
	}
	for _, login := range matched {
		if login.Config.Username == "" || login.Config.Password == "" {
			return advice{login.Source + " has no user and password for this registry, and the kubelet uses no token", "give it both. " + u.mendLogin(login)}
		}
	}
	return advice{}
}

// withGenerousLookup adds how this library's own search gets in, if it does. Other clients then may too, which puzzles their users.
func (u *use) withGenerousLookup(ctx context.Context, a advice) advice {
	if failure := u.verdict.Error; keychain.Transient(failure) || failure.Reason == keychain.InvalidImage || errors.Is(failure, resolve.ErrGuarded) {
		return a
	}
	w := u.workload()
	w.PullSecrets = validNames(u.listed())
	report, err := u.lookups.get(pullKey{target: u.failed, workload: w.Key(), image: u.image}, func() (resolve.Report, error) {
		chain := u.chain.For(w).With(pullsecrets.New(pullsecrets.Options{Cluster: u.run}))
		return u.resolver.With(resolve.View{Chain: chain}).Check(ctx, u.image, resolve.CheckOptions{Platform: u.failed.platform})
	})
	if err != nil || report.Image.Skipped {
		return a
	}
	a.cause += fmt.Sprintf("; a client that tries more than the node does gets the image from %s, with %s", report.Image.Host, strings.Replace(report.Source, "anonymous", "anonymous access", 1))
	if v := &u.verdict; v.Error.Reason == keychain.NotFound && !v.Reads[0].OK && v.Reads[0].Hosts[0].Host == report.Image.Host {
		a.fix = "have that host answer the node's request with a challenge, as a 401, and not with a 404"
	}
	return a
}
