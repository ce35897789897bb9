// Package testcluster starts a throwaway Kubernetes control plane on loopback, for tests,
// benchmarks and the demo. It never reads the ambient kubeconfig.
package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// patience is generous because several clusters may be starting on a small, busy machine.
const patience = 3 * time.Minute

// Options say what a cluster has beyond etcd and the API server.
type Options struct {
	// Controllers are run by a real kube-controller-manager, as in "garbagecollector" or "namespace".
	Controllers []string
	// Scheduler runs a real kube-scheduler.
	Scheduler bool
	// CRDs are installed before the controllers start: the garbage collector takes up to 30 s to
	// notice a later one.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// APIServerFlags add to or replace the API server's flags. Names have no dashes in front.
	APIServerFlags map[string]string
	// Progress, if set, is told of slow steps such as a download.
	Progress func(string)
}

// Cluster is a running control plane.
type Cluster struct {
	// Config is an administrator's.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string
	// EtcdURL serves etcd's metrics and profiles.
	EtcdURL string

	env        *envtest.Environment
	supervisor *supervisor
	issuing    sync.Mutex // envtest's CA is not safe for concurrent use
}

// Start finds the binaries and starts a cluster. Nothing of it outlives this process, however that ends.
func Start(ctx context.Context, options Options) (_ *Cluster, err error) {
	needed := []string{"etcd", "kube-apiserver"}
	if len(options.Controllers) > 0 {
		needed = append(needed, "kube-controller-manager")
	}
	if options.Scheduler {
		needed = append(needed, "kube-scheduler")
	}
	binaries, err := Binaries(ctx, options.Progress, needed...)
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{}
	if cluster.supervisor, err = newSupervisor(binaries); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("start the test cluster: %w\n%s", err, cluster.logs()), cluster.Stop())
		}
	}()
	if err := cluster.startAPIServer(options); err != nil {
		return nil, err
	}
	return cluster, cluster.startControllers(options)
}

func (c *Cluster) startAPIServer(options Options) error {
	dir := c.supervisor.dir
	apiServer := &envtest.APIServer{Path: c.supervisor.command("kube-apiserver"), CertDir: filepath.Join(dir, "certs")}
	etcd := &envtest.Etcd{Path: c.supervisor.command("etcd"), DataDir: filepath.Join(dir, "etcd-data")}
	if err := os.Mkdir(apiServer.CertDir, 0o700); err != nil {
		return err
	}
	apiServer.Out, apiServer.Err = c.supervisor.log, c.supervisor.log
	etcd.Configure().Set("quota-backend-bytes", "8589934592").Enable("enable-pprof")
	// Without an address the server looks for a default route, which a sandbox may lack.
	apiServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	for name, value := range options.APIServerFlags {
		apiServer.Configure().Set(name, value)
	}
	c.env = &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{APIServer: apiServer, Etcd: etcd},
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: patience,
		CRDInstallOptions:        envtest.CRDInstallOptions{CRDs: options.CRDs, MaxTime: patience},
	}

	config, err := c.env.Start()
	c.supervisor.alsoRemove(c.env.WebhookInstallOptions.LocalServingCertDir)
	if err != nil {
		return err
	}
	c.Config, c.Kubeconfig, c.EtcdURL = config, filepath.Join(dir, "kubeconfig"), etcd.URL.String()
	return os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600)
}

func (c *Cluster) startControllers(options Options) error {
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	var errs []error
	if len(options.Controllers) > 0 {
		errs = append(errs, c.supervisor.start("kube-controller-manager", append(common,
			"--controllers="+strings.Join(options.Controllers, ","), "--pvclaimbinder-sync-period=1s", "--concurrent-namespace-syncs=20",
			"--service-account-private-key-file="+filepath.Join(c.env.ControlPlane.APIServer.CertDir, "sa-signer.key"),
		)))
	}
	if options.Scheduler {
		errs = append(errs, c.supervisor.start("kube-scheduler", common))
	}
	return cmp.Or(errs...)
}

// RestartAPIServer stops the API server and starts it again at the same address, on the same data.
func (c *Cluster) RestartAPIServer() error {
	server := c.env.ControlPlane.APIServer
	if err := server.Stop(); err != nil {
		return err
	}
	return server.Start()
}

// User issues a client certificate for a user who has no rights until a binding names them.
func (c *Cluster) User(name string, groups ...string) (*rest.Config, error) {
	c.issuing.Lock()
	defer c.issuing.Unlock()
	user, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{})
	if err != nil {
		return nil, err
	}
	return user.Config(), nil
}

// logs returns the end of what the control plane has logged.
func (c *Cluster) logs() string {
	const tail = 4096
	logs, err := os.ReadFile(c.supervisor.log.Name())
	if err != nil {
		return err.Error()
	}
	return string(logs[max(0, len(logs)-tail):])
}

// Stop kills the cluster and removes its files.
func (c *Cluster) Stop() error { return c.supervisor.stop() }
