package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup/job"
)

// secretAddress is a URL that stays off the command line: it comes from a variable, a file or a Secret.
type secretAddress struct {
	// of names the receiver, and in lower case starts its flags.
	of           string
	file, secret string
}

func (a *secretAddress) flag(suffix string) string { return strings.ToLower(a.of) + suffix }

func (a *secretAddress) variable() string { return "KUBESWEEP_" + strings.ToUpper(a.of) + "_URL" }

func (a *secretAddress) places() string { return "$" + a.variable() + " or --" + a.flag("-url-file") }

func (a *secretAddress) declare(flags *pflag.FlagSet, of string) {
	a.of = of
	flags.StringVar(&a.file, a.flag("-url-file"), "", "a `file` that holds the "+of+"'s address")
	flags.StringVar(&a.secret, a.flag("-secret"), "", "for --print-manifest, the Secret that holds the address, as `name[:key]`; the key is url by default")
}

func (a *secretAddress) given() bool { return a.file+a.secret != "" }

func (a *secretAddress) validate(forManifest bool) error {
	switch name, key := a.secretKey(); {
	case !forManifest && a.secret != "":
		return Usagef("--%s goes with --print-manifest", a.flag("-secret"))
	case forManifest && (a.file != "" || len(validation.IsDNS1123Subdomain(name))+len(validation.IsConfigMapKey(key)) > 0):
		return Usagef("a manifest takes the %s's address from a Secret: give --%s NAME[:KEY], and no --%s", a.of, a.flag("-secret"), a.flag("-url-file"))
	}
	return nil
}

func (a *secretAddress) secretKey() (name, key string) {
	name, key, _ = strings.Cut(a.secret, ":")
	return name, cmp.Or(key, "url")
}

// load is for a run. Printing its roles or manifest needs no address.
func (a *secretAddress) load(ctx context.Context, neededBy string) (string, error) {
	address := os.Getenv(a.variable())
	if a.file != "" {
		file, err := untilDone(ctx, "--"+a.flag("-url-file"), func() (File, error) {
			file, err := readFile(a.file, nil, 1<<16)
			if withPath, ok := errors.AsType[*fs.PathError](err); ok {
				err = withPath.Err
			}
			return file, err
		})
		if err != nil {
			return "", err
		}
		address = string(file.Content)
	}
	if address = strings.TrimSpace(address); address == "" {
		return "", Usagef("%s needs the %s's address, in %s", neededBy, a.of, a.places())
	}
	return address, nil
}

// addSecret has a Pod take the address from the Secret.
func (a *secretAddress) addSecret(spec *job.Spec) {
	if a.secret == "" {
		return
	}
	name, key := a.secretKey()
	customize(spec, func(pod *corev1.PodSpec) {
		pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: a.variable(), ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key},
		}})
	})
}

var (
	anyURL = regexp.MustCompile(`(?i)https?://`)
	// tellingURL has more than a host: credentials, a path or a query.
	tellingURL = regexp.MustCompile(`(?i)https?://([^\s/?@]*[/?@][^\s,"\\]+)`)
	// plainServer may have a path, as a cluster behind Rancher does, and a hint must repeat it.
	plainServer = regexp.MustCompile(`(^| )--?server[= ][^\s@?]+( |$)`)
	// likeAnAddress may lack its scheme.
	likeAnAddress = regexp.MustCompile(`\w[.:@].*[/@]`)
)

// refuseURL keeps an address from a common flag that would put it into a report, a manifest or a folder's name.
func refuseURL(flag, value string) error {
	if !anyURL.MatchString(value) || slices.Contains([]string{"context", "image", "registry", "pod-annotation"}, flag) {
		return nil
	}
	return Usagef("--%s takes no URL; a webhook's address goes in $KUBESWEEP_WEBHOOK_URL or --webhook-url-file, and a Pushgateway's in $KUBESWEEP_PUSHGATEWAY_URL or --pushgateway-url-file", flag)
}

// shown is an argument that was not expected, as an error may repeat it.
func shown(argument string) string {
	if likeAnAddress.MatchString(argument) {
		return hidden
	}
	return argument
}

const hidden = "(hidden)"

// hidingURLs keeps the URLs among the arguments out of the errors, whichever flag or program words them.
func (s Streams) hidingURLs(args []string) Streams {
	var patterns []string
	for _, found := range tellingURL.FindAllStringSubmatch(plainServer.ReplaceAllString(strings.Join(args, " "), " "), -1) {
		patterns = append(patterns, regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimRight(found[1], "/"), "\uFFFD")))
	}
	if len(patterns) > 0 {
		s.Err = hider{s.Err, regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))}
	}
	return s
}

type hider struct {
	out     io.Writer
	secrets *regexp.Regexp
}

func (h hider) Write(line []byte) (int, error) {
	_, err := h.out.Write(h.secrets.ReplaceAllLiteral(line, []byte(hidden)))
	return len(line), err
}
