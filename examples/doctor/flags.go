package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/ctxchain/ctxchain/cli"
)

// errUsage means that the usage has been printed.
var errUsage = errors.New("bad usage")

type options struct {
	common                         *cli.Flags
	kubeconfig, context, namespace string
	serviceAccount, platform       string
	secrets                        []string
	localLogins, json              bool

	pod    string
	images []string
	given  map[string]bool // the flags on the command line
}

// inCluster reports whether the images are pulled for a pod, real or imagined.
func (o *options) inCluster() bool {
	return o.pod != "" || o.namespace != "" || o.serviceAccount != "" || len(o.secrets) > 0
}

func parseArgs(args []string, stderr io.Writer) (*options, error) {
	f := flag.NewFlagSet("doctor", flag.ContinueOnError)
	f.SetOutput(stderr)
	f.Usage = func() {
		fmt.Fprintln(stderr, "usage: doctor [flags] pod/NAME\n       doctor [flags] IMAGE...")
		f.PrintDefaults()
	}
	o := &options{common: cli.AddFlags(f), given: map[string]bool{}}
	f.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig `file`, if not the one that kubectl would use")
	f.StringVar(&o.context, "context", "", "the kubeconfig's context, if not the current one")
	f.StringVar(&o.namespace, "namespace", "", "the namespace, if not the context's; with images, check them as a pod in it would")
	f.StringVar(&o.namespace, "n", "", "short for -namespace")
	f.StringVar(&o.serviceAccount, "service-account", "", "check the images as a pod with this ServiceAccount would")
	f.Func("secret", "check the images as a pod with the pull secret of this `name` would (repeatable)", func(names string) error {
		o.secrets = append(o.secrets, strings.Split(names, ",")...)
		return nil
	})
	f.StringVar(&o.platform, "platform", "", "the platform, such as linux/arm64 (default: that of a pod's node, or else any)")
	f.BoolVar(&o.localLogins, "local-logins", false, "for a pod, use this machine's own logins too, as if they were the node's")
	f.BoolVar(&o.json, "json", false, "print one JSON object a line, for each image")

	for { // as with kubectl, flags may follow the arguments
		if err := f.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, err
		} else if err != nil {
			return nil, errUsage
		}
		if f.NArg() == 0 {
			break
		}
		o.images, args = append(o.images, f.Arg(0)), f.Args()[1:]
	}
	if len(o.images) == 0 {
		f.Usage()
		return nil, errUsage
	}
	f.Visit(func(given *flag.Flag) { o.given[given.Name] = true })
	if err := o.findPod(); err != nil {
		return nil, err
	}

	useless, why := []string{"kubeconfig", "context", "local-logins"}, "without a pod, -n, -service-account or -secret"
	if o.pod != "" {
		useless, why = []string{"service-account", "secret"}, "on a pod, which names its own"
	} else if o.inCluster() {
		useless = nil
	}
	for _, name := range useless {
		if o.given[name] {
			fmt.Fprintf(stderr, "doctor: -%s has no effect %s\n", name, why)
		}
	}
	return o, nil
}

// kubectl's names for a pod, and for what owns pods.
var (
	podKind   = regexp.MustCompile(`^(po|pods?)$`)
	ownerKind = regexp.MustCompile(`^(deploy|sts|ds|rs|(deployment|statefulset|daemonset|replicaset|job|cronjob)s?)(\.apps|\.batch)?$`)
)

// findPod takes pod/NAME, or pod NAME, out of the arguments.
func (o *options) findPod() error {
	if len(o.images) == 2 && podKind.MatchString(o.images[0]) {
		o.images = []string{"pod/" + o.images[1]}
	}
	for _, arg := range o.images {
		switch kind, name, _ := strings.Cut(arg, "/"); {
		case ownerKind.MatchString(kind) && name != "":
			return fmt.Errorf("name one of the pods of %q; for an image of that name, write docker.io/ before it", arg)
		case !podKind.MatchString(kind) || name == "":
		case len(o.images) > 1:
			return errors.New("name one pod, or else images")
		default:
			o.pod, o.images = name, nil
		}
	}
	return nil
}
