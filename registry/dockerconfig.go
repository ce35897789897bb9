package registry

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

type dockerConfig struct {
	Auths map[string]authEntry `json:"auths"`
}

func (c dockerConfig) secret() corev1.Secret {
	data, _ := json.Marshal(c) // strings always encode
	return corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		Type:     corev1.SecretTypeDockerConfigJson,
		Data:     map[string][]byte{corev1.DockerConfigJsonKey: data},
	}
}

// ReadDockerConfig reads the file that "docker login" writes as a Secret for [NewKeyring].
// Logins that a credential helper keeps are not in the file, and are left out.
func ReadDockerConfig(path string) (corev1.Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return corev1.Secret{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(yamltext.UTF8(file), corev1.MaxSecretSize+1))
	if err != nil {
		return corev1.Secret{}, err
	}
	if len(data) > corev1.MaxSecretSize {
		return corev1.Secret{}, fmt.Errorf("%s is larger than the 1 MiB that a Secret can hold", path)
	}
	var config dockerConfig
	if json.Unmarshal(data, &config) != nil {
		return corev1.Secret{}, fmt.Errorf("%s is not a Docker config in JSON", path)
	}
	maps.DeleteFunc(config.Auths, func(_ string, entry authEntry) bool { return entry == authEntry{} })
	if len(config.Auths) == 0 {
		return corev1.Secret{}, fmt.Errorf(`%s has no login under "auths"; those of a credential helper cannot be used`, path)
	}
	secret := config.secret()
	secret.Name = path
	return secret, nil
}
