package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// pingTimeout keeps a dead address from costing the 30 s that a dial may take.
const pingTimeout = 5 * time.Second

// connection holds the flags that choose a cluster.
type connection struct {
	kubeconfig string
	contexts   []string
}

func (c *connection) declare(flags *pflag.FlagSet, contextUsage string) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `file`; otherwise $KUBECONFIG, ~/.kube/config, then in-cluster credentials")
	flags.StringArrayVar(&c.contexts, "context", nil, "the kubeconfig context to use, by `name`"+contextUsage)
}

// contextNames has each context once. The empty name is the current one.
func (c *connection) contextNames() []string {
	if len(c.contexts) == 0 {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(c.contexts)))
}

// shellFlags repeats the flags that were given, each after a space.
func (c *connection) shellFlags() (text string) {
	names := c.contextNames()
	if len(names) > 1 { // advice on one object must not reach its namesakes in other clusters
		names = []string{"CLUSTER"}
	}
	for _, flag := range []setting{{name: "kubeconfig", value: c.kubeconfig}, {name: "context", value: names[0]}} {
		if flag.value != "" {
			text += " --" + flag.name + "='" + strings.ReplaceAll(flag.value, "'", `'\''`) + "'"
		}
	}
	return text
}

func (c *connection) loadingRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.kubeconfig, nil
	return rules
}

// onlyContext names the current context too, which may be another one later. It is empty for several, and in a Pod.
func (c *connection) onlyContext() string {
	if names := c.contextNames(); len(names) > 1 {
		return ""
	} else if names[0] != "" {
		return names[0]
	}
	if config, err := c.loadingRules().Load(); err == nil { // open reports it
		return config.CurrentContext
	}
	return ""
}

func (c *connection) clientConfig(contextName string) clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.loadingRules(), &clientcmd.ConfigOverrides{CurrentContext: contextName})
}

// open loads the config and checks that a server answers there.
func (c *connection) open(ctx context.Context, contextName string) (*rest.Config, *discovery.DiscoveryClient, error) {
	config, err := c.clientConfig(contextName).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, Usagef("no kubeconfig with a current context in %q, and no in-cluster credentials: use --kubeconfig or --context", c.loadingRules().GetLoadingPrecedence())
	} else if err != nil {
		return nil, nil, Usagef("kubeconfig: %w", err)
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, nil, Usagef("kubeconfig: %w", err)
	}
	return config, client, ping(ctx, client, config)
}

func ping(ctx context.Context, client *discovery.DiscoveryClient, config *rest.Config) error {
	if config.ExecProvider == nil { // a login plugin may be waiting for a person
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pingTimeout)
		defer cancel()
	}
	request := client.RESTClient().Get().AbsPath("/version").MaxRetries(0)
	server := url.URL{Scheme: request.URL().Scheme, Host: request.URL().Host}
	err := request.Do(ctx).Error()

	var status apierrors.APIStatus
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause.Err
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s does not accept the credentials", &server)
	case err == nil || errors.As(err, &status): // any answer will do
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the API server at %s does not answer", &server)
	}
	return fmt.Errorf("cannot reach the API server at %s: %w", &server, err)
}
