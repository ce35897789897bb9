package registry

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	registrySetting    = "system-default-registry"
	pullSecretsSetting = "system-default-registry-pull-secrets"
)

// FromRancher returns the registry that Rancher has configured for a cluster, in the [Rancher]
// layout. The cluster's own registry beats the global one, and brings only its own pull secrets.
//
// The cluster is a management.cattle.io or provisioning.cattle.io Cluster, or nil for the global
// registry alone. An imported cluster needs the former. Of the Settings, it reads system-default-registry and
// system-default-registry-pull-secrets, so a whole list may be passed.
func FromRancher(cluster *unstructured.Unstructured, settings ...unstructured.Unstructured) (Private, error) {
	private, err := globalRegistry(settings)
	if err != nil {
		return Private{}, err
	}
	if cluster != nil {
		if private, err = clusterRegistry(cluster, private); err != nil {
			return Private{}, fmt.Errorf("read Rancher cluster %q: %w", cluster.GetName(), err)
		}
	}
	private.Layout = Rancher
	if err := private.Validate(); err != nil {
		return Private{}, fmt.Errorf("read Rancher's registry: %w", err)
	}
	return private, nil
}

func globalRegistry(settings []unstructured.Unstructured) (Private, error) {
	values := map[string]string{}
	for _, object := range settings {
		if object.GetKind() != "Setting" {
			return Private{}, fmt.Errorf("%s %q is not a Rancher Setting", object.GetKind(), object.GetName())
		}
		var setting struct {
			Value   string `json:"value"`
			Default string `json:"default"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &setting); err != nil {
			return Private{}, fmt.Errorf("read Rancher setting %q: %w", object.GetName(), err)
		}
		values[object.GetName()] = cmp.Or(setting.Value, setting.Default)
	}
	global := Private{Address: values[registrySetting], PullSecrets: secretsIn("cattle-system", strings.Split(values[pullSecretsSetting], ",")...)}
	return global.Or(Private{}), nil
}

// rancherCluster has the fields of both of Rancher's Cluster kinds.
type rancherCluster struct {
	Spec struct {
		FleetWorkspaceName string `json:"fleetWorkspaceName"`
		ImportedConfig     struct {
			URL         string   `json:"privateRegistryURL"`
			PullSecrets []string `json:"privateRegistryPullSecrets"`
		} `json:"importedConfig"`
		ClusterSecrets struct {
			URL    string `json:"privateRegistryURL"`
			Secret string `json:"privateRegistrySecret"`
		} `json:"clusterSecrets"`
		RKE1 struct {
			Registries []struct {
				URL string `json:"url"`
			} `json:"privateRegistries"`
		} `json:"rancherKubernetesEngineConfig"`
		RKEConfig *rkeConfig `json:"rkeConfig"`
	} `json:"spec"`
	Status struct {
		ClusterName string `json:"clusterName"`
		Secret      string `json:"privateRegistrySecret"`
	} `json:"status"`
}

type rkeConfig struct {
	Global    machineConfig `json:"machineGlobalConfig"`
	Selectors []struct {
		Selector *struct{}     `json:"machineLabelSelector"`
		Config   machineConfig `json:"config"`
	} `json:"machineSelectorConfig"`
	Registries struct {
		Configs map[string]struct {
			Secret string `json:"authConfigSecretName"`
		} `json:"configs"`
	} `json:"registries"`
}

type machineConfig struct {
	Registry *string `json:"system-default-registry"`
}

func clusterRegistry(object *unstructured.Unstructured, global Private) (Private, error) {
	var cluster rancherCluster
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &cluster); err != nil {
		return Private{}, err
	}
	switch kind := object.GroupVersionKind().GroupKind().String(); kind {
	case "Cluster.management.cattle.io":
		return cluster.managed().Or(global), nil
	case "Cluster.provisioning.cattle.io":
		return cluster.provisioned(object.GetNamespace(), global)
	default:
		return Private{}, fmt.Errorf("its kind is %q, not a Cluster of management.cattle.io or provisioning.cattle.io", kind)
	}
}

// managed is a management Cluster's own registry. clusterSecrets comes last, as it can be stale.
func (c rancherCluster) managed() Private {
	spec, workspace := c.Spec, cmp.Or(c.Spec.FleetWorkspaceName, "fleet-default")
	private := Private{Address: spec.ImportedConfig.URL, PullSecrets: secretsIn(workspace, spec.ImportedConfig.PullSecrets...)}
	if rke1 := spec.RKE1.Registries; len(rke1) > 0 { // Rancher takes the first, whatever isDefault says
		private = private.Or(Private{Address: rke1[0].URL, PullSecrets: secretsIn("cattle-global-data", cmp.Or(spec.ClusterSecrets.Secret, c.Status.Secret))})
	}
	return private.Or(Private{Address: spec.ClusterSecrets.URL, PullSecrets: secretsIn(workspace, spec.ClusterSecrets.Secret)})
}

func (c rancherCluster) provisioned(namespace string, private Private) (Private, error) {
	config := c.Spec.RKEConfig
	if config == nil {
		return Private{}, fmt.Errorf("it is imported, so its registry is only on the management.cattle.io Cluster that status.clusterName names (%q): pass that object", c.Status.ClusterName)
	}
	// Unlike on an imported cluster, an empty value here switches the global registry off.
	if address := config.registry(); address != nil {
		private = Private{Address: *address}
	}
	host, err := private.host()
	configs := config.Registries.Configs
	private.PullSecrets = append(secretsIn(namespace, cmp.Or(configs[private.Address].Secret, configs[host].Secret)), private.PullSecrets...)
	return private, err
}

// registry is the setting that holds for every machine, or nil.
func (c rkeConfig) registry() *string {
	address := c.Global.Registry
	for _, entry := range c.Selectors {
		if entry.Selector == nil {
			address = cmp.Or(address, entry.Config.Registry)
		}
	}
	return address
}

func secretsIn(namespace string, names ...string) (secrets []types.NamespacedName) {
	for _, name := range names {
		if name = strings.TrimSpace(name); name != "" {
			secrets = append(secrets, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return secrets
}

// PullSecret makes a pull secret for this registry of the other Secrets in which Rancher keeps a
// login: kubernetes.io/basic-auth and rke.cattle.io/auth-config, which name no host and which
// the kubelet ignores. A pull secret is returned as it is.
func (p Private) PullSecret(secret corev1.Secret) (corev1.Secret, error) {
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson, corev1.SecretTypeDockercfg:
		return secret, nil
	case corev1.SecretTypeBasicAuth, "rke.cattle.io/auth-config":
	default:
		return corev1.Secret{}, fmt.Errorf("the Secret %s/%s has the type %q, which holds no registry login", secret.Namespace, secret.Name, secret.Type)
	}
	host, err := p.host()
	if err != nil {
		return corev1.Secret{}, err
	}
	login := authEntry{Username: string(secret.Data[corev1.BasicAuthUsernameKey]), Password: string(secret.Data[corev1.BasicAuthPasswordKey])}
	if username, password, found := strings.Cut(string(secret.Data["auth"]), ":"); found { // not base64 here
		login = authEntry{Username: username, Password: password}
	}
	if host == "" || login == (authEntry{}) {
		return corev1.Secret{}, fmt.Errorf("the Secret %s/%s needs a user name and password, and a registry to use them with", secret.Namespace, secret.Name)
	}
	converted := dockerConfig{Auths: map[string]authEntry{host: login}}.secret()
	converted.Namespace, converted.Name = secret.Namespace, secret.Name
	return converted, nil
}

func (p Private) host() (string, error) {
	prefix, err := p.prefix()
	host, _, _ := strings.Cut(prefix, "/")
	return host, err
}
