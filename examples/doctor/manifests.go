package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/ctxchain/ctxchain/podcheck"
)

const maxFile = 16 << 20

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file, path)
}

func readAll(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s is larger than the limit of 16 MiB", name)
	}
	return data, err
}

// addManifests adds the objects of a file, of a directory's files, or of the standard input.
func addManifests(req *podcheck.Request, path string, stdin io.Reader, namespace string) error {
	if path == "-" {
		data, err := readAll(stdin, "the standard input")
		return cmp.Or(err, addDocuments(req, "the standard input", data, namespace))
	}
	paths := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		paths = nil
		for _, entry := range entries {
			if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				paths = append(paths, filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, path := range paths {
		data, err := readFile(path)
		if err := cmp.Or(err, addDocuments(req, path, data, namespace)); err != nil {
			return err
		}
	}
	return nil
}

// lineOfError is all that is kept of the parser's error, which may quote a secret.
var lineOfError = regexp.MustCompile(`\bline \d+`)

func addDocuments(req *podcheck.Request, name string, data []byte, namespace string) error {
	decoder := yaml.NewYAMLOrJSONDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop)), 4096)
	for n := 1; ; n++ {
		var document json.RawMessage
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: document %d is not YAML or JSON%s", name, n, strings.TrimSuffix(", at its "+lineOfError.FindString(err.Error()), ", at its "))
		case len(document) == 0 || string(document) == "null":
			continue
		}
		if err := addDocument(req, document, namespace); err != nil {
			return fmt.Errorf("%s: document %d: %w", name, n, err)
		}
	}
}

// addDocument adds an object that is a pod or makes pods, or that a pull depends on.
func addDocument(req *podcheck.Request, data []byte, namespace string) error {
	var head struct {
		Kind  string            `json:"kind"`
		Items []json.RawMessage `json:"items"`
	}
	if kubejson.Unmarshal(data, &head) != nil || head.Kind == "" {
		return errors.New("it is no Kubernetes object, as it has no kind")
	}
	k, isKnown := kindOf(head.Kind)
	switch head.Kind {
	case "Pod":
		return addObject(&req.Planned, data, namespace)
	case "Secret":
		return addObject(&req.Secrets, data, namespace)
	case "ServiceAccount":
		return addObject(&req.ServiceAccounts, data, namespace)
	}
	for _, item := range head.Items {
		if err := addDocument(req, item, namespace); err != nil {
			return err
		}
	}
	if head.Items != nil {
		return nil
	}
	k.name = strings.ToLower(head.Kind) // a custom resource with a pod's template counts too
	workloads, err := parseWorkloads(data, k)
	for _, w := range workloads {
		w.template.Namespace = cmp.Or(w.template.Namespace, namespace)
		req.Planned = append(req.Planned, w.template)
	}
	if !isKnown {
		return nil
	}
	return err
}

func addObject[T any, P interface {
	*T
	metav1.Object
}](objects *[]P, data []byte, namespace string) error {
	object := P(new(T))
	if err := kubejson.Unmarshal(data, object); err != nil {
		return err
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
	*objects = append(*objects, object)
	return nil
}

// A workload is an object that makes pods. Its template is named after it.
type workload struct {
	template *corev1.Pod
	selector string // empty if it has none
}

type workloadObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		workloadSpec
		JobTemplate struct {
			Spec workloadSpec `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
	Items []workloadObject `json:"items"`
}

type workloadSpec struct {
	Selector json.RawMessage `json:"selector"`
	Template *corev1.Pod     `json:"template"`
}

// parseWorkloads reads one workload, or a list of them.
func parseWorkloads(data []byte, k kind) (workloads []workload, _ error) {
	var top workloadObject
	if err := kubejson.Unmarshal(data, &top); err != nil {
		return nil, err
	}
	objects := top.Items
	if objects == nil {
		objects = []workloadObject{top}
	}
	for _, o := range objects {
		pod := cmp.Or(o.Spec.Template, o.Spec.JobTemplate.Spec.Template)
		if pod == nil || len(pod.Spec.Containers) == 0 {
			return nil, fmt.Errorf("the %s has no template with a container", k.name)
		}
		pod.Namespace, pod.Name = o.Metadata.Namespace, k.name+"/"+o.Metadata.Name
		workloads = append(workloads, workload{pod, selectorOf(o.Spec.Selector, k)})
	}
	return workloads, nil
}

func selectorOf(data []byte, k kind) string {
	if k.group == "" { // a ReplicationController's is a plain map
		var set labels.Set
		_ = json.Unmarshal(data, &set) // one that does not parse selects no pod
		return set.String()
	}
	var selector metav1.LabelSelector
	_ = json.Unmarshal(data, &selector)
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}
