package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// pingTimeout keeps a dead address from costing the 30 s that a dial may take.
const pingTimeout = 5 * time.Second

// connection holds the flags that choose a cluster.
type connection struct {
	kubeconfig string
	contexts   []string
	overrides  clientcmd.ConfigOverrides
}

func (c *connection) declareKubectls(flags *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext, names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
}

func (s setting) connects() bool { return s.kubectls || s.name == "kubeconfig" || s.name == "context" }

// isCredential is true of what no hint may repeat.
func (s setting) isCredential() bool {
	isAddress := s.name == clientcmd.FlagAPIServer || s.name == clientcmd.FlagProxyURL
	return s.kubectls && (isAddress && strings.ContainsAny(s.value, "@?") ||
		slices.Contains([]string{clientcmd.FlagBearerToken, clientcmd.FlagUsername, clientcmd.FlagPassword, clientcmd.FlagCertFile, clientcmd.FlagKeyFile}, s.name))
}

// leavesContext is true if the flags lead to another server than a context's.
func (c *connection) leavesContext() bool {
	return c.overrides.ClusterInfo.Server != "" || c.overrides.Context.Cluster != ""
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

// hintArgs let a suggested command reach some contexts as this one did, from any directory. They hold no credential.
func (c *connection) hintArgs(given []setting, contexts ...string) (args []string) {
	for _, s := range given {
		if s.kubectls && !s.isCredential() {
			args = append(args, s.arg())
		}
	}
	if c.kubeconfig != "" {
		args = append(args, "--kubeconfig", absolute(c.kubeconfig))
	}
	for _, name := range contexts {
		if name != "" {
			args = append(args, "--context", name)
		}
	}
	return args
}

// shellFlags are the hintArgs for advice on one object, after a space.
func (c *connection) shellFlags(given []setting) string {
	names := c.contextNames()
	if len(names) > 1 { // it must not reach its namesakes in other clusters
		names = []string{"CLUSTER"}
	}
	return strings.TrimSuffix(" "+phrase.Shell(c.hintArgs(given, names...)...), " ")
}

func absolute(file string) string {
	if whole, err := filepath.Abs(file); err == nil {
		return whole
	}
	return file
}

func (c *connection) loadingRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.kubeconfig, nil
	return rules
}

// onlyContext names the current context too, which may be another one later. It is empty for several, for another server, and in a Pod.
func (c *connection) onlyContext() string {
	if names := c.contextNames(); len(names) > 1 || c.leavesContext() {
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
	overrides := c.overrides
	overrides.CurrentContext = contextName
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.loadingRules(), &overrides)
}

// open loads the config and checks that a server answers there.
func (c *connection) open(ctx context.Context, contextName string) (*rest.Config, *discovery.DiscoveryClient, error) {
	config, err := c.clientConfig(contextName).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, Usagef("no kubeconfig with a current context in %q, and no in-cluster credentials: use --kubeconfig or --context", c.loadingRules().GetLoadingPrecedence())
	} else if err != nil {
		return nil, nil, Usagef("kubeconfig: %w", err)
	}
	if user := c.overrides.AuthInfo; config.Impersonate.UserName == "" { // clientcmd drops these with in-cluster credentials
		config.Impersonate = rest.ImpersonationConfig{UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups}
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
