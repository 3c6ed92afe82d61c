package node

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A testCase is an image, and the servers that may have it. Its traits say all that is unusual about it.
type testCase struct {
	number int
	random *rand.Rand
	traits []string
	// fixed, unless it is nil, has the only traits of the case, and nothing is left to chance.
	fixed map[string]string

	content    *image
	origin     *site
	mirrors    []*site
	cache      []*site // the one at cacheHost, if the node has that for the registry
	public     bool    // its hosts have a public address
	repository string  // as a pod names it
	reference  string
}

func (c *testCase) name() string { return fmt.Sprint("app", c.number) }

func (c *testCase) String() string {
	return fmt.Sprintf("case %d, %s [%s]", c.number, c.reference, strings.Join(c.traits, "; "))
}

// pick returns one of the choices in so many cases of a hundred, and otherwise "".
func (c *testCase) pick(what string, percent int, choices ...string) string {
	var choice string
	if c.fixed != nil && slices.Contains(choices, c.fixed[what]) {
		choice = c.fixed[what]
	} else if c.fixed == nil && c.random.IntN(100) < percent {
		choice = choices[c.random.IntN(len(choices))]
	}
	if choice != "" {
		c.traits = append(c.traits, what+": "+choice)
	}
	return choice
}

// newCases returns the cases for one kind of node, whose numbers no other kind has.
func newCases(kind int) (all []*testCase) {
	fixed := make([]map[string]string, *cases)
	if *sweep != "" {
		fixed = singleTraits()
	}
	for i, traits := range fixed {
		if number := kind*len(fixed) + i + 1; *only == 0 || *only == number {
			all = append(all, newCase(number, traits))
		}
	}
	return all
}

// singleTraits returns the traits for a case of each shape, and for each habit with each way to log in, that -sweep matches.
func singleTraits() (all []map[string]string) {
	wanted := regexp.MustCompile(*sweep).MatchString
	for _, shape := range shapes {
		if wanted("image: " + shape) {
			all = append(all, map[string]string{"image": shape})
		}
	}
	for _, habit := range habits {
		for _, auth := range []string{"basic", "bearer"} {
			if wanted("registry: " + habit) {
				all = append(all, map[string]string{"registry": habit, "registry auth": auth, "secrets": "+", "login": "good"})
			}
		}
	}
	return all
}

func newCase(number int, fixed map[string]string) *testCase {
	c := &testCase{number: number, random: rand.New(rand.NewPCG(*seed, uint64(number))), fixed: fixed}
	content := newImage(c.pick("image", 40, shapes...), runtime.GOARCH)
	c.content = content
	place := c.pick("registry", 30, "Docker Hub", "Docker Hub", "localhost", "localhost", "port 443", "upper case", "public")
	c.public = place == "public"
	if place == "Docker Hub" || place == "localhost" { // all cases share those hosts
		c.origin = &site{host: "docker.io", image: content, user: "alice", auth: c.pick("auth", 100, "bearer", "public")}
		c.repository = c.pick("name", 100, "", "docker.io/", "index.docker.io/library/", "library/") + c.name()
		if place == "localhost" {
			c.origin.host = c.pick("host", 100, localHosts...)
			c.repository = c.origin.host + "/" + c.name()
		}
	} else {
		c.origin = c.newSite("registry", "r", content, 30)
		for i := range len(c.pick("mirrors", 40, "+", "+", "++")) {
			c.mirrors = append(c.mirrors, c.newSite(fmt.Sprint("mirror ", i), fmt.Sprint("m", i, "-"), content, 40))
		}
		if c.mirrors != nil && c.pick("registry", 55, "lacks it") != "" {
			c.origin.image = nil
		}
		if place == "port 443" && !strings.Contains(c.origin.host, ":") {
			c.origin.host += ":443"
		}
		c.repository = c.origin.host + "/team/" + c.name()
		if place == "upper case" {
			c.repository = "R" + c.repository[1:]
		}
	}
	c.reference = c.repository + map[string]string{
		"": ":v1", "digest": "@" + content.top.digest(), "tag and digest": ":old@" + content.top.digest(), "missing tag": ":1", "bad tag": ":-v1", "bad path": "-/x:v1",
	}[c.pick("reference", 25, "digest", "digest", "digest", "tag and digest", "missing tag", "bad tag", "bad path")]
	return c
}

func (c *testCase) newSite(what, prefix string, content *image, unusual int) *site {
	s := &site{host: fmt.Sprint(prefix, c.number, ".test"), image: content, user: "alice"}
	s.auth = c.pick(what+" auth", 65, "basic", "bearer", "bearer", "public", "public")
	s.habit = c.pick(what, unusual, habits...)
	s.tls = c.pick(what+" TLS", 15, tlsKinds...)
	s.host += map[string]string{"plain": ":5000", "down": ":5001"}[s.tls]
	if prefix != "r" && c.pick(what, 15, "lacks it") != "" {
		s.image = nil
	}
	return s
}

// addCache gives the case a site at cacheHost.
func (c *testCase) addCache() {
	s := &site{host: cacheHost, image: c.content, user: "alice", auth: c.pick("cache auth", 40, "basic", "bearer", "public"), habit: c.pick("cache", 25, habits...)}
	if c.cache = []*site{s}; c.pick("cache", 40, "lacks it") != "" {
		s.image = nil
	} else if c.pick("registry", 50, "lacks it") != "" {
		c.origin.image = nil
	}
}

// registry is the image's registry, as the kubelet spells it.
func (c *testCase) registry() string {
	if c.origin.host == "docker.io" {
		return "docker.io"
	}
	host, _, _ := strings.Cut(c.repository, "/")
	return host
}

// otherSpelling returns another name of the image's registry.
func (c *testCase) otherSpelling() string {
	switch host := c.registry(); {
	case host == "docker.io":
		return "registry-1.docker.io"
	case !strings.Contains(host, ":") && c.random.IntN(2) == 0:
		return host + ":443"
	case strings.HasSuffix(host, ":443"):
		return strings.TrimSuffix(host, ":443")
	default:
		return strings.ToUpper(host)
	}
}

// newLogin returns one key of a Docker config, with its entry.
func (c *testCase) newLogin(what string) string {
	host := c.registry()
	keys := map[string]string{
		"": host, "URL": "https://" + host + "/v1/", "path": host + "/team", "other path": host + "/other", "part of a path": host + "/te", "other spelling": c.otherSpelling(),
		"glob": "*." + host[strings.IndexByte(host, '.')+1:], "other host": "other.test", "Docker's own": "https://index.docker.io/v1/", "other scheme": "oci://" + host, "mirror": host,
	}
	if c.mirrors != nil {
		keys["mirror"] = c.mirrors[0].host
	}
	key := keys[c.pick(what+" key", 35, "URL", "path", "other path", "part of a path", "other spelling", "other spelling", "glob", "other host", "Docker's own", "other scheme", "mirror")]
	auth := goodAuth
	kind := c.pick(what, 40, "user and password", "stale", "stale", "another user", "only a token", "no password", "no padding", "beside a broken one", "auth over password",
		"auth from echo", "auth in lines", "fields in upper case", "null", "beside a token")
	if kind == "" && c.origin.auth == "public" {
		kind = c.pick(what, 50, "stale")
	}
	entry := map[string]string{
		"":                     `{"auth":"` + auth + `"}`,
		"user and password":    `{"username":"alice","password":"` + goodPassword + `"}`,
		"stale":                `{"username":"alice","password":"old"}`,
		"another user":         `{"username":"bob","password":"` + goodPassword + `"}`,
		"only a token":         `{"registrytoken":"token-for-alice"}`,
		"no password":          `{"username":"alice"}`,
		"no padding":           `{"auth":"` + strings.TrimRight(auth, "=") + `"}`,
		"beside a broken one":  `{"auth":"` + auth + `"},"unrelated.test":{"auth":"!!"}`,
		"auth over password":   `{"auth":"` + auth + `","username":"alice","password":"old"}`,
		"auth from echo":       `{"auth":"` + base64.StdEncoding.EncodeToString([]byte("alice:"+goodPassword+"\n")) + `"}`,
		"auth in lines":        `{"auth":"` + auth[:8] + `\n` + auth[8:] + `\n"}`,
		"fields in upper case": `{"Username":"alice","Password":"` + goodPassword + `"}`,
		"null":                 `null`,
		"beside a token":       `{"auth":"` + auth + `","identitytoken":"old"}`,
	}[kind]
	return fmt.Sprintf("%q:%s", key, entry)
}

func (s *site) url() string {
	if s.tls == "plain" {
		return "http://" + s.host
	}
	return "https://" + s.host
}
