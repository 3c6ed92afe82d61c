// Package e2e tests the library against programs that others wrote: the
// distribution registry, the pass helper, kube-apiserver, moto and the kubelet's
// ECR plugin. All of them listen on loopback only.
//
// The tests are skipped unless CTXCHAIN_TOOLS names the directory that .ci/tools prints.
package e2e
