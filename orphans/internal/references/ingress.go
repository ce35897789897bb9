package references

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

type ingress struct {
	held *heldReferences
	// services is empty if a backend is anything else.
	services []place
	user     *string
	hosts    []string
}

func (u User) ingress(object *networkingv1.Ingress) {
	for _, tls := range object.Spec.TLS {
		u.uses(cleanup.Secrets, tls.SecretName)
	}
	for _, backend := range backendsOf(object) {
		u.typedReference(backend.Resource)
		u.names(u.namespace, orZero(backend.Service).Name)
	}
	var services []place
	for _, name := range ServicesOf(object) {
		services = append(services, place{u.namespace, name})
		u.index.seekWhole(name)
	}
	u.index.ingresses = append(u.index.ingresses, ingress{u.held, services, u.name, hostsOf(object)})
}

func hostsOf(object *networkingv1.Ingress) (hosts []string) {
	for _, rule := range object.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	return hosts
}

// SharesCertificate finds a working Ingress for a host whose certificate this one gives: controllers merge them.
func (x *Index) SharesCertificate(object *networkingv1.Ingress) Doubt {
	for _, tls := range object.Spec.TLS {
		hosts := tls.Hosts
		if len(hosts) == 0 {
			hosts = hostsOf(object)
		}
		for _, host := range hosts {
			if other := x.hosts[host]; other != nil {
				return Doubt{*other, "it gives the certificate of a host that " + *other + " serves"}
			}
		}
	}
	return Doubt{}
}

func backendsOf(object *networkingv1.Ingress) (backends []networkingv1.IngressBackend) {
	if object.Spec.DefaultBackend != nil {
		backends = append(backends, *object.Spec.DefaultBackend)
	}
	for _, rule := range object.Spec.Rules {
		for _, path := range orZero(rule.HTTP).Paths {
			backends = append(backends, path.Backend)
		}
	}
	return backends
}

// ServicesOf names an Ingress's Services, or none if a backend is anything else.
func ServicesOf(object *networkingv1.Ingress) (names []string) {
	for _, backend := range backendsOf(object) {
		if backend.Service == nil || backend.Service.Port.Name == "use-annotation" {
			return nil
		}
		names = append(names, backend.Service.Name)
	}
	return names
}

// resolveIngresses weakens the references of an Ingress that leads nowhere. It may still redirect.
func (x *Index) resolveIngresses() {
	for _, i := range x.ingresses {
		caveat := ""
		if len(i.services) > 0 && !slices.ContainsFunc(i.services, func(at place) bool { return x.services[at] }) {
			caveat = servicesMissing
		} else {
			for _, host := range i.hosts {
				_, domain, _ := strings.Cut(host, ".")
				x.hosts[host], x.hosts["*."+domain] = i.user, i.user
			}
		}
		x.release(i.held, caveat)
	}
}

func (u User) ingressClass(class *networkingv1.IngressClass) {
	parameters := orZero(class.Spec.Parameters)
	u.UsesIn(target(orZero(parameters.APIGroup), parameters.Kind), orZero(parameters.Namespace), parameters.Name)
}
