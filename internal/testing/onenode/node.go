//go:build e2e && linux

package onenode

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/tools/images"
)

// These agree with the files in config. The namespaces are private, so nothing can collide.
const (
	// Name is the Node's.
	Name = "node"
	// Kubeconfig is an administrator's.
	Kubeconfig = dir + "/kubeconfig"
	// PrivateRegistry wants the login of package registrytest.
	PrivateRegistry = "localhost:5000"
	// OpenRegistry wants none.
	OpenRegistry = "localhost:5001"
	// Busybox is an image with a shell, for stand-in workloads. It is also the Pods' sandbox.
	Busybox = OpenRegistry + "/busybox:1"

	dir     = "/run/node"
	address = "192.0.2.1" // the node's, and the first of the Service range: Pods need no kube-proxy
)

//go:embed config
var config embed.FS

// Start starts the registries, the control plane and the node, and returns when it can run Pods.
// There is no Stop: they end with this process.
func Start(ctx context.Context) error {
	if !Isolated() {
		return errors.New("a node must not be started outside its own namespaces")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := writeConfig(); err != nil {
		return err
	}
	const (
		kubeconfig = "--kubeconfig=" + Kubeconfig
		accountKey = dir + "/accounts.key"
	)

	daemon(fail, "docker-registry", "serve", dir+"/open-registry.yaml")
	daemon(fail, "docker-registry", "serve", dir+"/private-registry.yaml")
	daemon(fail, "containerd", "--config="+dir+"/containerd.toml")
	daemon(fail, "etcd", "--data-dir=/var/lib/etcd")
	daemon(fail, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir="+dir+"/certs",
		"--secure-port=443", "--advertise-address="+address, "--service-cluster-ip-range=192.0.2.0/24", "--endpoint-reconciler-type=none",
		"--authorization-mode=RBAC", "--token-auth-file="+dir+"/tokens.csv", "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://"+address, "--service-account-key-file="+accountKey, "--service-account-signing-key-file="+accountKey)
	if err := errors.Join(retry(ctx, pushBusybox), retry(ctx, kubectl("get", "--raw=/readyz"))); err != nil {
		return err
	}

	daemon(fail, "kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0", "--controllers=*",
		"--root-ca-file="+dir+"/certs/apiserver.crt", "--service-account-private-key-file="+accountKey,
		"--flex-volume-plugin-dir="+dir+"/volume-plugins", "--kube-api-qps=200", "--kube-api-burst=400")
	daemon(fail, "kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
	daemon(fail, "kubelet", kubeconfig, "--config="+dir+"/kubelet.yaml", "--node-ip="+address,
		"--container-runtime-endpoint=unix:///run/containerd/containerd.sock")
	return errors.Join(
		retry(ctx, kubectl("wait", "node/"+Name, "--for=condition=Ready", "--timeout=5s")),
		retry(ctx, kubectl("get", "serviceaccount/default", "configmap/kube-root-ca.crt")),
		retry(ctx, untainted),
	)
}

func writeConfig() error {
	files, err := fs.Sub(config, "config")
	if err != nil {
		return err
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	plugin, err := exec.LookPath("host-local")
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(dir, files), os.WriteFile(dir+"/accounts.key", key, 0o600), os.Symlink(filepath.Dir(plugin), dir+"/cni-bin"))
}

// daemon starts a program that should never end.
func daemon(fail func(error), program string, args ...string) {
	log, err := os.OpenFile(logOf(program), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		fail(err)
		return
	}
	command := exec.Command(program, args...) //nolint:noctx // it lives as long as the PID namespace
	command.Stdout, command.Stderr = log, log
	go func() {
		err := fmt.Errorf("%s ended: %w\n%s", program, command.Run(), Log(program))
		fmt.Fprintln(os.Stderr, err)
		fail(err)
	}()
}

func logOf(program string) string { return "/var/log/" + program + ".log" }

// Log returns the end of what a program, such as "kubelet", has logged.
func Log(program string) string {
	const tail = 4096
	text, err := os.ReadFile(logOf(program))
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-tail):])
}

func retry(ctx context.Context, try func(context.Context) error) error {
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func runKubectl(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, "kubectl", append(args, "--kubeconfig="+Kubeconfig)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

func kubectl(args ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := runKubectl(ctx, args...)
		return err
	}
}

func untainted(ctx context.Context) error {
	taints, err := runKubectl(ctx, "get", "node/"+Name, "--output=jsonpath={.spec.taints}")
	if err == nil && taints != "" {
		err = fmt.Errorf("the node has the taints %s", taints)
	}
	return err
}

// BusyboxProgram returns a static program that acts as the tool that it is named after.
func BusyboxProgram() ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func pushBusybox(ctx context.Context) error {
	program, err := BusyboxProgram()
	if err != nil {
		return err
	}
	image, err := images.Assemble(runtime.GOARCH, v1.Config{Cmd: []string{"/bin/sleep", "infinity"}}, []images.File{
		images.Folder("bin"), images.Regular("bin/busybox", 0o755, program),
		images.Symlink("bin/sh", "busybox"), images.Symlink("bin/sleep", "busybox"), images.Symlink("bin/true", "busybox"),
	})
	if err != nil {
		return err
	}
	return Push(ctx, Busybox, image)
}

// Push stores an image or an index in one of the node's registries.
func Push(ctx context.Context, imageName string, image remote.Taggable) error {
	target, err := name.ParseReference(imageName)
	if err != nil {
		return err
	}
	login := &authn.Basic{Username: registrytest.Username, Password: registrytest.Password}
	return remote.Push(target, image, remote.WithContext(ctx), remote.WithAuth(login))
}
