package kubeletplugin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
)

const (
	configGroup   = "kubelet.config.k8s.io/"
	protocolGroup = "credentialprovider.kubelet.k8s.io/"

	// The values of cacheType. A configuration for Kubernetes 1.33 has none.
	tokenCache   = "Token"
	accountCache = "ServiceAccount"
)

type configFile struct {
	Kind       string            `json:"kind"`
	APIVersion string            `json:"apiVersion"`
	Providers  []json.RawMessage `json:"providers"`
}

type pluginConfig struct {
	Name                 string   `json:"name"`
	MatchImages          []string `json:"matchImages"`
	DefaultCacheDuration string   `json:"defaultCacheDuration"`
	APIVersion           string   `json:"apiVersion"`
	Args                 []string `json:"args"`
	Env                  []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"env"`
	TokenAttributes *tokenAttributes `json:"tokenAttributes"`
}

type tokenAttributes struct {
	ServiceAccountTokenAudience          string   `json:"serviceAccountTokenAudience"`
	CacheType                            string   `json:"cacheType"`
	RequireServiceAccount                *bool    `json:"requireServiceAccount"`
	RequiredServiceAccountAnnotationKeys []string `json:"requiredServiceAccountAnnotationKeys"`
	OptionalServiceAccountAnnotationKeys []string `json:"optionalServiceAccountAnnotationKeys"`
}

func load(opts Options) ([]*plugin, error) {
	if opts.Config == "" || opts.BinDir == "" {
		return nil, errors.New("kubelet plugins need both a Config and a BinDir")
	}
	binDir, err := filepath.Abs(opts.BinDir)
	if err != nil {
		return nil, err
	}
	paths, err := configPaths(opts.Config)
	if err != nil {
		return nil, err
	}
	var plugins []*plugin
	for _, path := range paths {
		file, err := readConfig(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for i, raw := range file.Providers {
			p, err := newPlugin(raw, file.APIVersion, binDir)
			if err == nil && slices.ContainsFunc(plugins, func(other *plugin) bool { return other.name == p.name }) {
				err = fmt.Errorf("name: %q is there twice", p.name)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: providers[%d]: %w", path, i, err)
			}
			p.cluster = opts.Cluster
			plugins = append(plugins, p)
		}
	}
	if len(plugins) == 0 {
		return nil, fmt.Errorf("%s: providers: there is none", opts.Config)
	}
	return plugins, nil
}

func configPaths(config string) ([]string, error) {
	if info, err := os.Stat(config); err != nil || !info.IsDir() {
		return []string{config}, nil //nolint:nilerr // reading it tells what is wrong
	}
	entries, err := os.ReadDir(config)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(config, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no .json, .yaml or .yml file", config)
	}
	return paths, nil
}

func readConfig(path string) (*configFile, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseConfig(data)
}

func parseConfig(data []byte) (_ *configFile, err error) {
	if !json.Valid(data) {
		if data, err = fromYAML(data); err != nil {
			return nil, err
		}
	}
	var file configFile
	switch err := textfile.StrictJSON(data, &file); {
	case err != nil:
		return nil, err
	case file.Kind != "CredentialProviderConfig":
		return nil, errors.New("kind: it is not CredentialProviderConfig")
	}
	return &file, checkVersion(configGroup, file.APIVersion)
}

// fromYAML passes on only the line and the plain words of the parser's error, which may also quote a secret in env.
func fromYAML(data []byte) ([]byte, error) {
	converted, err := yaml.YAMLToJSONStrict(data)
	if err == nil {
		return converted, nil
	}
	problem := "invalid YAML"
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		problem = "invalid JSON"
	}
	if strings.Contains(err.Error(), "already set") {
		problem = "a field is there twice"
	}
	if line := regexp.MustCompile(`line \d+`).FindString(err.Error()); line != "" {
		problem += " at " + line
	}
	if words := regexp.MustCompile(`^yaml: (?:line \d+: )?([a-z ]+)$`).FindStringSubmatch(err.Error()); words != nil {
		problem += ": " + words[1]
	}
	return nil, errors.New(problem)
}

func checkVersion(group, apiVersion string) error {
	if !slices.Contains([]string{group + "v1", group + "v1beta1", group + "v1alpha1"}, apiVersion) {
		return fmt.Errorf("apiVersion: %q is not %sv1, v1beta1 or v1alpha1", scrub.Name(apiVersion), group)
	}
	return nil
}

func newPlugin(raw []byte, configVersion, binDir string) (*plugin, error) {
	var c pluginConfig
	if err := textfile.StrictJSON(raw, &c); err != nil {
		return nil, err
	}
	if c.Name == "" || c.Name == "." || c.Name == ".." || strings.ContainsAny(c.Name, `/\ `) {
		return nil, fmt.Errorf("name: %q is not the name of a file, without spaces", scrub.Name(c.Name))
	}
	p := &plugin{name: c.Name, apiVersion: c.APIVersion, token: c.TokenAttributes, command: &child.Command{Args: c.Args}}
	p.nodeResponses.AcrossWorkloads = true
	if err := checkVersion(protocolGroup, c.APIVersion); err != nil {
		return nil, err
	}
	if len(c.MatchImages) == 0 {
		return nil, errors.New("matchImages: there is none")
	}
	for _, image := range c.MatchImages {
		pattern, ok := authfile.ParsePattern(image)
		if !ok {
			return nil, fmt.Errorf("matchImages: %q is not a registry name or pattern", scrub.Name(image))
		}
		p.patterns, p.matchImages = append(p.patterns, pattern), append(p.matchImages, image)
	}
	var err error
	if p.defaultDuration, err = time.ParseDuration(c.DefaultCacheDuration); err != nil || p.defaultDuration < 0 {
		return nil, errors.New(`defaultCacheDuration: it is not a duration of zero or more, such as "12h"`)
	}
	for _, variable := range c.Env {
		if variable.Name == "" || strings.Contains(variable.Name, "=") {
			return nil, errors.New(`env: a name is empty, or has "=" in it`)
		}
		p.command.Env = append(p.command.Env, variable.Name+"="+variable.Value)
	}
	if p.token != nil {
		if configVersion != configGroup+"v1" || c.APIVersion != protocolGroup+"v1" {
			return nil, errors.New("tokenAttributes: they need v1 as the apiVersion of both the file and the plugin")
		}
		if err := p.token.check(); err != nil {
			return nil, fmt.Errorf("tokenAttributes.%w", err)
		}
	}
	if p.command.Path, err = exec.LookPath(filepath.Join(binDir, c.Name)); err != nil {
		return nil, fmt.Errorf("name: %s has no executable %q", binDir, scrub.Name(c.Name))
	}
	return p, nil
}

func (t *tokenAttributes) check() error {
	switch {
	case t.ServiceAccountTokenAudience == "":
		return errors.New("serviceAccountTokenAudience: it is missing")
	case t.CacheType != "" && t.CacheType != tokenCache && t.CacheType != accountCache:
		return errors.New("cacheType: it is not ServiceAccount or Token")
	case t.RequireServiceAccount == nil:
		return errors.New("requireServiceAccount: it is missing")
	case !*t.RequireServiceAccount && len(t.RequiredServiceAccountAnnotationKeys) > 0:
		return errors.New("requiredServiceAccountAnnotationKeys: they need requireServiceAccount: true")
	}
	for _, key := range t.OptionalServiceAccountAnnotationKeys {
		if slices.Contains(t.RequiredServiceAccountAnnotationKeys, key) {
			return fmt.Errorf("optionalServiceAccountAnnotationKeys: %q is required too", scrub.Name(key))
		}
	}
	return nil
}
