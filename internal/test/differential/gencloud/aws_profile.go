package gencloud

import (
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// awsFiles are the lines of the two shared files.
type awsFiles struct{ config, credentials []string }

// profiles writes the shared files, and may select a profile.
func (m *awsMachine) profiles() {
	var files awsFiles
	if m.chance(65) {
		m.profile(&files, "default", 0)
	}
	if m.chance(55) {
		m.profile(&files, "work", 0)
		if m.chance(90) {
			m.export(pick(m.Machine, "AWS_PROFILE", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "work")
		}
	} else if m.chance(10) {
		m.export(pick(m.Machine, "AWS_PROFILE", "AWS_DEFAULT_PROFILE"), pick(m.Machine, "default", "absent"))
	}
	write := func(name, variable string, lines []string) {
		data := []byte(strings.Join(lines, pick(m.Machine, "\n", "\n", "\r\n")) + "\n")
		if m.chance(20) {
			m.export(variable, m.WriteFile("elsewhere/"+name, data))
		} else {
			m.WriteFile(".aws/"+name, data)
		}
		for _, line := range lines {
			m.note("%s: %.90s", name, line)
		}
	}
	write("config", "AWS_CONFIG_FILE", files.config)
	write("credentials", "AWS_SHARED_CREDENTIALS_FILE", files.credentials)
}

// profile adds a profile, and those that it refers to. It may have two sources of
// keys, or none.
func (m *awsMachine) profile(files *awsFiles, name string, depth int) {
	var lines []string
	set := func(key, value string) { lines = append(lines, key+" = "+value) }
	role, hasRole := m.arn("role/"+name), m.chance(10)
	sources := []string{"keys", "keys", "chain", "chain", "chain", "self", "named", "web", "sso", "sso", "login", "process", "process"}
	m.random.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	done := map[string]bool{}
	for _, source := range sources[:pick(m.Machine, 0, 1, 1, 1, 1, 1, 2, 2)] {
		if done[source] {
			continue
		}
		done[source] = true
		switch source {
		case "keys", "self":
			id, secret := m.fake.Keys(m.arn("user/" + name))
			if keys := []string{"aws_access_key_id = " + id, "aws_secret_access_key = " + secret}; m.chance(60) {
				files.credentials = append(append(files.credentials, "["+name+"]"), keys...)
			} else {
				lines = append(lines, keys...)
			}
			if source == "self" {
				set("source_profile", name)
				hasRole = true
			}
		case "chain":
			if depth < 3 {
				m.profile(files, name+"-base", depth+1)
			}
			set("source_profile", name+"-base")
			hasRole = true
		case "named":
			set("credential_source", pick(m.Machine, "Ec2InstanceMetadata", "Ec2InstanceMetadata", "EcsContainer", "Environment"))
			hasRole = true
		case "web":
			set("web_identity_token_file", m.webIdentity(role))
			hasRole = true
		case "sso":
			lines = append(lines, m.sso(files, name)...)
		case "login":
			arn, expires := m.arn("user/console-"+name), m.loginExpiry(name)
			m.logins = append(m.logins, func() { m.fake.ConsoleLogin(name, arn, "", expires) })
			set("login_session", arn)
		case "process":
			set("credential_process", m.process(name))
		}
	}
	if hasRole {
		set("role_arn", role)
		for _, option := range [][2]string{{"external_id", "partner"}, {"role_session_name", "me"}, {"duration_seconds", "3600"}} {
			if m.chance(25) {
				set(option[0], option[1])
			}
		}
	}
	if m.chance(50) {
		set("region", m.homeRegion())
	}
	for _, option := range [][2]string{{"max_attempts", "5"}, {"ec2_metadata_v1_disabled", "true"}, {"mfa_serial", "device"}} {
		if m.chance(4) {
			set(option[0], option[1])
		}
	}
	if name != "default" || m.chance(15) {
		name = "profile " + name
	}
	files.config = append(append(files.config, "["+name+"]"), lines...)
}

func (m *awsMachine) loginExpiry(name string) time.Time {
	left := pick(m.Machine, -time.Hour, -time.Hour, 3*time.Minute, time.Hour)
	m.note("the login of %s has %v left", name, left)
	return time.Now().Add(left)
}

// sso returns a profile's lines for IAM Identity Center, with an sso-session or in the older form.
func (m *awsMachine) sso(files *awsFiles, name string) []string {
	arn, region, expires := m.arn("role/sso-"+name), m.region(), m.loginExpiry(name)
	startURL := "https://" + name + ".example/start"
	cache := func(key string) string {
		return filepath.Join(os.Getenv("HOME"), fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(key))))
	}
	older := m.chance(30)
	m.logins = append(m.logins, func() {
		if m.fake.SSOLogin(name, arn, region, expires); older {
			check(os.Rename(cache(name), cache(startURL)))
		}
	})
	lines := []string{"sso_account_id = 111122223333", "sso_role_name = sso-" + name}
	portal := []string{"sso_region = " + region, "sso_start_url = " + startURL}
	if older {
		return append(lines, portal...)
	}
	files.config = append(append(files.config, "[sso-session "+name+"]"), portal...)
	return append(lines, "sso_session = "+name)
}

// process writes a program that prints keys, and returns a command that runs it.
func (m *awsMachine) process(name string) string {
	keys := m.keys("user/process-" + name)
	keys["Version"] = pick(m.Machine, 1, 1, 1, 1, 1, 1, 1, 2)
	path := m.script("keys-"+name, pick(m.Machine, "", "", "read -r answer\n")+"echo '"+keys.String()+"'")
	return pick(m.Machine, path, "keys-"+name, path+` --for "two words"`, "~/bin/keys-"+name, "$HOME/bin/keys-"+name, "MODE=x "+path, "false || "+path)
}
