// Package gencloud generates machines that have cloud identities, and faults of the
// endpoints that those identities use. The endpoints are the fakes of keychaintest.
//
// What it generates is taken from the source of the vendors' SDKs. It does not know
// which identity a machine ends up with: a test asks the SDK.
package gencloud

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// A Machine is this process's environment and home directory, and the fakes around
// them. Only one can exist at a time.
type Machine struct {
	*keychaintest.Network
	// Host is the name of Registry, which a lookup is for.
	Host     string
	Registry *keychaintest.Registry
	// Principal returns the identity that a password was issued to, or "".
	Principal func(password string) string

	random *rand.Rand
	// step names the purpose of a request, as "service" or "service/operation".
	step func(*http.Request) Step
	// serverHeader is what the cloud's metadata server adds to every response.
	serverHeader http.Header
	// refusals are the responses with which this cloud's services fail for a while.
	refusals func(Step) []response
	logins   []func()
	lines    []string
}

func newMachine(random *rand.Rand) *Machine {
	m := &Machine{Network: keychaintest.NewNetwork(), random: random}
	m.Isolate()
	m.WriteFile("bin/sh", []byte("#!/bin/sh\nexec /bin/sh \"$@\"\n"))
	return m
}

// LogInAgain writes the caches of logins anew, because a refresh token works only once.
func (m *Machine) LogInAgain() {
	for _, login := range m.logins {
		login()
	}
}

// String lists what was generated.
func (m *Machine) String() string {
	return "\tregistry " + m.Host + "\n\t" + strings.ReplaceAll(strings.Join(m.lines, "\n\t"), os.Getenv("HOME"), "~")
}

func (m *Machine) note(format string, args ...any) {
	m.lines = append(m.lines, fmt.Sprintf(format, args...))
}

// export sets a variable. Unlike Setenv, it can set one to the empty string.
func (m *Machine) export(name, value string) {
	m.Setenv(name, value) // This makes Close restore the variable.
	check(os.Setenv(name, value))
	m.note("%s=%.70s", name, value)
}

// exportEmpty sometimes sets variables that are unset to the empty string, as a
// template with a missing value does.
func (m *Machine) exportEmpty(names ...string) {
	for _, name := range names {
		if _, set := os.LookupEnv(name); m.chance(3) && !set {
			m.export(name, "")
		}
	}
}

// script writes a shell script that is on PATH, and returns its path.
func (m *Machine) script(name, body string) string {
	return m.WriteFile("bin/"+name, []byte("#!/bin/sh\n"+body+"\n"))
}

// chance reports true in about this many of a hundred calls.
func (m *Machine) chance(percent int) bool { return m.random.IntN(100) < percent }

func pick[T any](m *Machine, choices ...T) T { return choices[m.random.IntN(len(choices))] }

// An object is a JSON object.
type object map[string]any

func (o object) String() string {
	text, err := json.Marshal(o)
	check(err)
	return string(text)
}

func check(err error) {
	if err != nil {
		panic("gencloud: " + err.Error())
	}
}
