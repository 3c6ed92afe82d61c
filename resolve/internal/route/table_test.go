package route_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// largeTable has 1,000 registries with a mirror each, 1,000 prefixes of one
// more registry in another layer, a block, and settings for every mirror's host.
func largeTable() *route.Table {
	spec := route.Spec{Files: make([]route.Layer, 2)}
	for i := range 1000 {
		mirror := fmt.Sprintf("mirror-%d.example.com", i)
		rule := &route.Rule{Targets: []route.Target{
			{Host: mirror, Root: route.DefaultRoot, NameRegistry: true, Serves: route.Pulls, Settings: &route.Settings{Scheme: route.HTTPSOnly}},
			{Serves: route.Everything},
		}}
		spec.Files[0].Rules.Set(route.Prefix{Host: fmt.Sprintf("registry-%d.example.com", i)}, rule)
		spec.Files[1].Rules.Set(route.Prefix{Host: "shared.example.com", Path: fmt.Sprintf("team-%d", i)}, rule)
		spec.AddHost(mirror, &route.Settings{SkipVerify: true})
	}
	spec.Files[1].Rules.Set(route.Prefix{Host: "blocked.example.com"}, &route.Rule{Blocked: true})
	return route.New(spec)
}

func TestUnnamedRegistryHasNoEndpoints(t *testing.T) {
	for _, table := range []*route.Table{nil, new(route.Table), route.New(route.Spec{}), largeTable()} {
		if found, err := table.Endpoints("other.example.com:5000", "team/app", route.ResolveTag); found != nil || err != nil {
			t.Errorf("got %v, %v", found, err)
		}
		if err := table.CheckShortName("app"); err != nil {
			t.Error(err)
		}
	}
}

func TestConcurrentLookupsShareSettings(t *testing.T) {
	table := largeTable()
	got := make([]*route.Settings, 8)
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() {
			found, _ := table.Endpoints("registry-7.example.com", "app", route.ResolveTag)
			got[i] = found[0].Settings
		})
	}
	wg.Wait()
	for _, settings := range got {
		if settings != got[0] || settings.Scheme != route.HTTPSOnly || !settings.SkipVerify {
			t.Errorf("got %v at %p, and the first is at %p", settings, settings, got[0])
		}
	}
}

func TestValidRepository(t *testing.T) {
	for _, name := range []string{"a", "a/b.c/d_e-0", strings.Repeat("a", 255)} {
		if !route.ValidRepository(name) {
			t.Errorf("%q is refused", name)
		}
	}
	for _, name := range []string{"", "/a", "a/", "a//b", "a/../b", ".", "A", "a:1", "a?b", "a%2f", strings.Repeat("a", 256)} {
		if route.ValidRepository(name) {
			t.Errorf("%q is accepted", name)
		}
	}
}

func BenchmarkEndpoints(b *testing.B) {
	table := largeTable()
	for _, bb := range []struct{ name, registry string }{
		{"unnamed", "other.example.com"}, {"host", "registry-500.example.com"}, {"prefix", "shared.example.com"},
	} {
		b.Run(bb.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := table.Endpoints(bb.registry, "team-500/app", route.ResolveTag); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
