package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// TestBurstBehindNginx looks up 500 images at once. It logs the time and the requests, which depend on the machine.
func TestBurstBehindNginx(t *testing.T) {
	n := isolated(t)
	registry := startDistribution(t, n, "log: {level: error, accesslog: {disabled: true}}")
	img, digest := randomImage(t)
	pusher, err := remote.NewPusher()
	rig.NoError(t, err)
	for i := range 500 {
		rig.NoError(t, pusher.Push(t.Context(), registry.tag(t, fmt.Sprint("app:v", i)), img))
	}

	for name, limit := range map[string]string{
		"20 connections":                 "limit_conn connections 20",
		"100 a second":                   "limit_req zone=requests burst=10 nodelay; limit_req_status 429",
		"100 a second, and none at once": "limit_req zone=requests",
	} {
		t.Run(name, func(t *testing.T) {
			address, dir := freeAddress(t), t.TempDir()
			serve(t, filepath.Join(tools, "nginx/usr/sbin/nginx"), "-p", dir, "-e", "stderr", "-c", n.WriteFile("nginx.conf", fmt.Appendf(nil, `
				daemon off; master_process off; pid nginx.pid;
				events { worker_connections 2048; }
				http {
					client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
					log_format status "$status";
					access_log off;
					limit_conn_zone $server_port zone=connections:1m;
					limit_req_zone $server_port zone=requests:1m rate=100r/s;
					server {
						listen %s;
						location = /up { return 200; }
						location / { access_log statuses status; %s; proxy_pass http://%s; }
					}
				}`, address, limit, registry.address)))
			awaitHTTP(t, "http://"+address+"/up")

			var images []string
			for i := range 500 {
				images = append(images, fmt.Sprint(address, "/app:v", i))
			}
			began := time.Now()
			for _, result := range resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Concurrency: 500}).DigestAll(rig.Within(t, 2*time.Minute), images) {
				rig.NoError(t, result.Err)
				rig.Equal(t, "the digest", result.Image.Digest, digest)
			}
			took := time.Since(began)
			statuses, err := os.ReadFile(filepath.Join(dir, "statuses"))
			rig.NoError(t, err)
			turnedAway := bytes.Count(statuses, []byte("503")) + bytes.Count(statuses, []byte("429"))
			t.Logf("%s, and %d requests besides the 500", took.Round(10*time.Millisecond), turnedAway)
		})
	}
}
