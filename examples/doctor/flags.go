package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/cli"
)

const usage = `usage: doctor [flags] pod/NAME... | deploy/NAME... | pods
       doctor [flags] -n NAMESPACE | -A | -l SELECTOR | -f FILE
       doctor [flags] IMAGE...`

type options struct {
	common                                   *cli.Flags
	kubeconfig, context, namespace, selector string
	serviceAccount, platform, runtime        string
	nodeDockerConfig                         string
	secrets, files                           []string
	allNamespaces, localLogins, json         bool
	onNode                                   bool // doctor has the node's own files and network

	objects []object
	images  []string
	given   map[string]bool // the flags on the command line
}

// inCluster reports whether the images are pulled for pods, real or imagined.
func (o *options) inCluster() bool {
	return o.objects != nil || o.files != nil || o.namespace != "" || o.serviceAccount != "" || o.secrets != nil
}

// isSurvey reports whether the pods are not named one by one.
func (o *options) isSurvey() bool {
	return slices.ContainsFunc(o.objects, func(o object) bool { return o.name == "" })
}

func (o *options) define(f *flag.FlagSet) {
	o.common = cli.AddFlags(f)
	alias := func(short, long string) { f.Var(f.Lookup(long).Value, short, "short for -"+long) }
	f.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig `file`, if not the one that kubectl would use")
	f.StringVar(&o.context, "context", "", "the kubeconfig's context, if not the current one")
	f.StringVar(&o.namespace, "namespace", "", "the namespace, if not the context's; with images, check them as a pod in it would; alone, check all its pods")
	f.BoolVar(&o.allNamespaces, "all-namespaces", false, "check the pods of every namespace")
	f.StringVar(&o.selector, "selector", "", "check the pods that have these `labels`, such as app=web")
	f.Func("filename", "check the pods that a `file` or a directory of manifests would make; - is the standard input (repeatable)", func(path string) error {
		o.files = append(o.files, path)
		return nil
	})
	f.StringVar(&o.serviceAccount, "service-account", "", "check the images as a pod with this ServiceAccount would")
	f.Func("secret", "check the images as a pod with the pull secret of this `name` would, which then gets none from its ServiceAccount (repeatable)", func(names string) error {
		o.secrets = append(o.secrets, strings.Split(names, ",")...)
		return nil
	})
	f.StringVar(&o.platform, "platform", "", "the platform, such as linux/arm64 (default: that of each node that a pod may be on)")
	f.StringVar(&o.runtime, "runtime", "", "the container runtime, such as containerd://2.2.0 or cri-o (default: that of each node that a pod may be on)")
	f.StringVar(&o.nodeDockerConfig, "node-docker-config", "", "the kubelet's own config.json `file`, which serves every pod")
	f.BoolVar(&o.localLogins, "local-logins", false, "for a pod, use this machine's own logins too, as if they were the node's")
	f.BoolVar(&o.json, "json", false, "print one JSON object a line, for each image")
	f.Func("output", "the `format`: json is like -json", func(format string) error {
		if o.json = format == "json"; !o.json {
			return errors.New("the only format is json")
		}
		return nil
	})
	alias("n", "namespace")
	alias("A", "all-namespaces")
	alias("l", "selector")
	alias("f", "filename")
	alias("o", "output")
}

func parseArgs(args []string, stdout, stderr io.Writer) (*options, error) {
	f := flag.NewFlagSet("doctor", flag.ContinueOnError)
	o := &options{given: map[string]bool{}}
	o.define(f)
	words, err := parseAll(f, args)
	if errors.Is(err, flag.ErrHelp) || (err == nil && len(words) > 0 && words[0] == "help") {
		fmt.Fprintln(stdout, usage)
		f.SetOutput(stdout)
		f.PrintDefaults()
		return nil, flag.ErrHelp
	}
	if err != nil {
		return nil, fmt.Errorf("%w; see doctor -h", err)
	}
	f.SetOutput(stderr)
	f.Visit(func(given *flag.Flag) { o.given[given.Name] = true })
	o.onNode = f.Lookup("system-hosts").Value.String() == "true"
	if o.objects, o.images, err = parseWords(words); err != nil {
		return nil, err
	}
	if err := o.complete(); err != nil {
		return nil, err
	}
	o.warn(stderr)
	return o, nil
}

// parseAll returns the words that are no flags. As with kubectl, flags may follow them.
func parseAll(f *flag.FlagSet, args []string) (words []string, _ error) {
	f.SetOutput(io.Discard)
	if i := slices.Index(args, "-ojson"); i >= 0 {
		args = slices.Replace(slices.Clone(args), i, i+1, "-json")
	}
	for {
		if err := f.Parse(args); err != nil || f.NArg() == 0 {
			return words, err
		}
		words, args = append(words, f.Arg(0)), f.Args()[1:]
	}
}

// complete checks that the arguments fit together, and fills in what kubectl would.
func (o *options) complete() error {
	selects := o.allNamespaces || o.selector != ""
	named := o.objects != nil && !o.isSurvey()
	switch {
	case o.files != nil && (selects || o.objects != nil || o.images != nil):
		return errors.New("with -f, name nothing else to check")
	case selects && (named || o.images != nil):
		return errors.New("-A and -l choose the pods, so name none, and no image")
	case o.files != nil, o.objects != nil, o.images != nil:
	case selects, o.namespace != "" && o.serviceAccount == "" && o.secrets == nil:
		o.objects = []object{{kind: pods}}
	default:
		return errors.New("name a pod, a workload, a file or an image; see doctor -h for the usage")
	}
	return nil
}

func (o *options) warn(stderr io.Writer) {
	var useless []string
	why := "without a pod, -n, -service-account or -secret"
	switch {
	case o.images == nil:
		useless, why = []string{"service-account", "secret"}, "on a pod, which names its own"
	case o.inCluster():
	case o.runtime != "":
		useless = []string{"kubeconfig", "context"}
	default:
		useless = []string{"kubeconfig", "context", "local-logins", "node-docker-config"}
	}
	for _, name := range useless {
		if o.given[name] {
			fmt.Fprintf(stderr, "doctor: -%s has no effect %s\n", name, why)
		}
	}
}
