// Package node lets a real kubelet with containerd, and the real podman, judge doctor. Its tests
// generate pods, secrets, host files, registries and images from a seed, give each case to both, and
// fail on any disagreement but "cannot tell". They need root, and run in namespaces of their own:
//
//	CTXCHAIN_TOOLS=$(.ci/tools) go test -C internal/test/node -v -timeout 30m .
package node
