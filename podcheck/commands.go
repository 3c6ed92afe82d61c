package podcheck

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/shell"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// This file writes the commands of a fix. They work in any POSIX shell.

func (u *use) kubectl(args ...string) string {
	return shell.Command(slices.Concat([]string{"kubectl", "-n", u.pod.Namespace}, u.opts.Kubectl, args)...)
}

// createSecret returns a command that keeps the password off the screen and out of the shell's history. It fails if the secret exists.
func (u *use) createSecret(name string) string { return askForLogin + u.secretCommand(name) }

const askForLogin = "Run this, and type the user name and then the password:\n" +
	`read -r user; stty -echo 2>/dev/null; IFS= read -r password; stty echo 2>/dev/null; `

func (u *use) secretCommand(name string) string {
	return u.kubectl("create", "secret", "docker-registry", name, "--docker-server="+u.registry()) + ` --docker-username="$user" --docker-password="$password"`
}

// replaceSecret deletes the secret only once the new one has been made, and only if its type must change.
func (u *use) replaceSecret(s secret) string {
	replace := u.kubectl("replace", "-f", "-")
	if s.object.Type != string(corev1.SecretTypeDockerConfigJson) {
		replace = u.kubectl("replace", "--force", "-f", "-")
	}
	return askForLogin + u.secretCommand(s.name) + " --dry-run=client -o yaml | " + replace
}

// secretOf returns the pod's secret that a login is from. Its name is empty for a login of the node's.
func (u *use) secretOf(source string) secret {
	i := slices.IndexFunc(u.keyring.secrets, func(s secret) bool { return u.sourceOf(s.name) == source })
	if i < 0 {
		return secret{}
	}
	return u.keyring.secrets[i]
}

func (u *use) mendLogin(login node.Login) string {
	if s := u.secretOf(login.Source); s.name != "" {
		return "Replacing the secret drops any other login in it. " + u.replaceSecret(s)
	}
	return "It is in " + login.Source + ", which serves every pod there"
}

func (u *use) isStatic() bool { return u.pod.Annotations[corev1.MirrorPodAnnotationKey] != "" }

// addSecret returns the fix that gives the pod one more secret.
func (u *use) addSecret(ctx context.Context) string {
	name := "pull-secret"
	for n := 2; u.isTaken(ctx, name); n++ {
		name = fmt.Sprint("pull-secret-", n)
	}
	account, err := u.ServiceAccount(ctx, u.pod.Namespace, u.accountName())
	if u.listed() != nil || (err != nil && !errors.Is(err, cluster.ErrNotFound)) { // a patch would replace a list that is not known
		return "create a secret, and add " + name + " to imagePullSecrets in the pod's template. " + u.createSecret(name)
	}
	var patch struct {
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	}
	for _, name := range append(validNames(account.PullSecrets), name) {
		patch.ImagePullSecrets = append(patch.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	text, _ := json.Marshal(patch) // it holds only strings
	return "create a secret for the ServiceAccount, and then create the pod again. " + u.createSecret(name) +
		" && " + u.kubectl("patch", "serviceaccount", u.accountName(), "-p", string(text))
}

func (u *use) isTaken(ctx context.Context, name string) bool {
	_, err := u.Secret(ctx, u.pod.Namespace, name)
	return err == nil
}
