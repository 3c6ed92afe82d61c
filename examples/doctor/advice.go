package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/resolve"
)

// cloudRegistry matches ECR, ACR and Google's registries, where a node mostly pulls with its own identity.
var cloudRegistry = regexp.MustCompile(`\.dkr[.-]ecr|\.azurecr\.|\bgcr\.io$|\.pkg\.dev$`)

// advise fills in the cause and the fix of a failure.
func (s *subject) advise(ctx context.Context, resolver *resolve.Resolver, d *diagnosis) {
	d.Cause = strings.TrimPrefix(d.Error.Provider+": ", ": ") + d.Error.Message
	d.Fix = d.Error.Hint
	inCluster := s.reader != nil
	switch {
	case len(d.NearTags) > 0:
		d.Fix = "push that tag, or use one that exists: " + strings.Join(d.NearTags, ", ")
	case inCluster && errors.Is(d.Error, cluster.ErrForbidden):
		if d.Error.Source != "" { // the message goes on with advice for a controller
			d.Cause = d.Error.Provider + ": " + d.Error.Source + " is forbidden"
		}
		d.Fix = "run doctor as someone who may read it; to see what you may do, run: " + s.command("auth", "can-i", "--list")
	case s.accountWouldHelp(ctx, resolver, d):
		d.Cause = "ServiceAccount " + s.workload.ServiceAccountName() + " has a pull secret that works, but the pod does not list it, and the kubelet uses no other"
		d.Fix = "create the pod again, since only a new pod gets its ServiceAccount's secrets. If a controller owns it, run: " + s.command("delete", "pod", s.pod)
		if len(s.workload.PullSecrets) > 0 {
			d.Fix = fmt.Sprintf("add %q to imagePullSecrets in the pod's template, since a pod that lists any gets none from its ServiceAccount", s.accountSecrets)
		}
	case inCluster && d.Error.Reason == keychain.Unauthorized && len(d.Reads) == 1:
		s.adviseOnSecrets(ctx, d)
	case inCluster && d.Error.Reason == keychain.InvalidConfig && s.secretOf(d.Error.Source) != "":
		d.Fix = "replace the secret. " + s.replaceSecret(s.secretOf(d.Error.Source), d)
	case inCluster && d.Error.Reason == keychain.RateLimited:
		d.Fix = "wait, or give the pod a pull secret, since registries allow more to those who log in"
	case keychain.Transient(d.Error):
		d.Fix = cmp.Or(d.Fix, "try again; if it lasts, check that server and the network on the way to it")
	case d.Error.Provider == "" && errors.As(d.Error, new(*transport.Error)):
		d.Fix = cmp.Or(d.Fix, "ask the registry's operator about its answer")
	}
	d.Fix = cmp.Or(d.Fix, "remove that cause, and run doctor again")
	d.Error.Hint = d.Fix
}

// accountWouldHelp reports whether a pod that was turned away could pull with its ServiceAccount's secrets.
func (s *subject) accountWouldHelp(ctx context.Context, resolver *resolve.Resolver, d *diagnosis) bool {
	turnedAway := (d.Error.Reason == keychain.Unauthorized || d.Error.Reason == keychain.NotFound) && len(d.Reads) == 1 && !d.Reads[0].OK
	if s.pod == "" || !turnedAway || !slices.ContainsFunc(s.accountSecrets, func(name string) bool { return !slices.Contains(s.workload.PullSecrets, name) }) {
		return false
	}
	w := s.workload
	w.PullSecrets = s.accountSecrets
	_, err := resolver.For(w).Check(ctx, d.Image.Input, resolve.CheckOptions{})
	return err == nil
}

// adviseOnSecrets is for a manifest that the registry would not show.
func (s *subject) adviseOnSecrets(ctx context.Context, d *diagnosis) {
	for _, step := range d.Error.Trace {
		if name := s.secretOf(step.Source); name != "" && step.Outcome == keychain.OutcomeRefused {
			d.Cause = fmt.Sprintf("the registry refused the login in %s (%s)", step.Source, step.Message)
			d.Fix = "check that the repository exists and that this user may pull it. If the password is wrong, replace the secret, which drops any other login in it. " + s.replaceSecret(name, d)
			if d.Error.HintKind == "TrimPassword" {
				d.Cause += "; " + d.Error.Hint
			}
			return
		}
	}

	names := validNames(s.workload.PullSecrets)
	if s.pod == "" {
		names = slices.Concat(names, s.accountSecrets)
	}
	d.Cause = "the registry wants a login, and no pull secret has one for " + d.Image.Repository
	for _, name := range names {
		secret, err := s.reader.Secret(ctx, s.workload.Namespace, name)
		if errors.Is(err, cluster.ErrNotFound) {
			d.Cause = fmt.Sprintf("the registry wants a login, and secret %s/%s does not exist", s.workload.Namespace, name)
			d.Fix = "create it. " + s.createSecret(name, d)
			return
		}
		var config struct{ Auths map[string]struct{} }
		if err == nil && secret.Type != string(corev1.SecretTypeDockerConfigJson) && secret.Type != string(corev1.SecretTypeDockercfg) {
			d.Cause += fmt.Sprintf("; secret %s/%s has the type %.80q, which the kubelet ignores", s.workload.Namespace, name, secret.Type)
		} else if json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config) == nil && len(config.Auths) > 0 {
			keys := slices.Sorted(maps.Keys(config.Auths))[:min(len(config.Auths), 3)]
			for i, key := range keys {
				keys[i] = key[strings.LastIndexByte(key, '@')+1:] // without any password that was typed into it
			}
			d.Cause += fmt.Sprintf("; secret %s/%s is for %.80q", s.workload.Namespace, name, keys)
		}
	}

	name := "pull-secret"
	for n := 2; s.isTaken(ctx, name); n++ {
		name = fmt.Sprint("pull-secret-", n)
	}
	var account struct {
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	}
	for _, name := range append(slices.Clone(s.accountSecrets), name) {
		account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	patch, _ := json.Marshal(account)                       // it holds only strings
	if len(s.workload.PullSecrets) > 0 || s.accountUnread { // the patch would replace a list that is not known
		d.Fix = "create a secret, and add " + name + " to imagePullSecrets in the pod's template. " + s.createSecret(name, d)
	} else {
		d.Fix = "create a secret for the ServiceAccount, and then create the pod again. " + s.createSecret(name, d) +
			" && " + s.command("patch", "serviceaccount", s.workload.ServiceAccountName(), "-p", string(patch))
	}
	if cloudRegistry.MatchString(registryOf(d)) && !s.localLogins {
		d.Fix = "a node mostly pulls from this registry with its own cloud identity, so check the access of that first; -local-logins tries yours in its place. If it has none, " + d.Fix
	}
}

func (s *subject) isTaken(ctx context.Context, name string) bool {
	_, err := s.reader.Secret(ctx, s.workload.Namespace, name)
	return err == nil
}

// secretOf returns the name of the workload's secret that a source is from, or "".
func (s *subject) secretOf(source string) string {
	name, ok := strings.CutPrefix(source, "secret "+s.workload.Namespace+"/")
	if !ok {
		return ""
	}
	return name[:strings.IndexAny(name+" ", " ,:")]
}

// createSecret returns a command that keeps the password out of the shell's history. It fails if the secret exists.
func (s *subject) createSecret(name string, d *diagnosis) string {
	return "Run this, and type the user name and then the password:\n" + `read -r user && read -rs password && ` +
		s.command("create", "secret", "docker-registry", name, "--docker-server="+registryOf(d)) + ` --docker-username="$user" --docker-password="$password"`
}

func (s *subject) replaceSecret(name string, d *diagnosis) string {
	return s.createSecret(name, d) + " --dry-run=client -o yaml | " + s.command("apply", "-f", "-")
}

func (s *subject) command(args ...string) string {
	return cli.Command(slices.Concat(s.kubectl, args)...)
}

func registryOf(d *diagnosis) string {
	registry, _, _ := strings.Cut(d.Image.Repository, "/")
	return registry
}
