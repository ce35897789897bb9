package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

const maxSetMirrors = 1000 // for one source

// mirrorSets is OpenShift's mirror sets, by source.
type mirrorSets map[string]mirroredSource

type mirroredSource struct {
	byDigest, byTag [][]string // one list for each entry
	blocked         bool
}

// ParseMirrorSets reads OpenShift's ImageDigestMirrorSets, ImageTagMirrorSets and
// ImageContentSourcePolicies from YAML or JSON, as oc and oc-mirror write them. Other kinds are
// skipped, but a file with none of these is an error.
func ParseMirrorSets(files ...io.Reader) (Mirrors, error) {
	m := Mirrors{openShift: mirrorSets{}}
	for _, file := range files {
		if err := m.openShift.read(file); err != nil {
			return Mirrors{}, fmt.Errorf("read mirrors: %w", err)
		}
	}
	return m, nil
}

func (s mirrorSets) read(file io.Reader) error {
	text, err := yamltext.Read(file)
	if err != nil {
		return err
	}
	lists := map[string]string{
		"ImageDigestMirrorSet": "imageDigestMirrors", "ImageTagMirrorSet": "imageTagMirrors", "ImageContentSourcePolicy": "repositoryDigestMirrors",
	}
	found := false
	err = yamltext.EachObject(text, func(of metav1.TypeMeta, object *yamltext.Node) error {
		if lists[of.Kind] == "" {
			return nil
		}
		found = true
		spec := object.Get("spec")
		entries := spec.Get(lists[of.Kind])
		// The list is optional, but another key in its place is a mistake.
		if entries.Is(yamltext.Null) || (entries == nil && (spec == nil || (spec.Text() == "" && len(spec.Fields)+len(spec.Items) == 0))) {
			return nil
		}
		if !entries.Is(yamltext.List) {
			return fmt.Errorf("the %s has no list spec.%s", of.Kind, lists[of.Kind])
		}
		for i, entry := range entries.Items {
			if err := s.add(entry, of.Kind == "ImageTagMirrorSet"); err != nil {
				return fmt.Errorf("spec.%s[%d]: %w", lists[of.Kind], i, err)
			}
		}
		return nil
	})
	if err == nil && !found {
		return errors.New("a file has no ImageDigestMirrorSet, ImageTagMirrorSet or ImageContentSourcePolicy")
	}
	return err
}

func (s mirrorSets) add(entry *yamltext.Node, byTag bool) error {
	name, list, policy := entry.Get("source").Text(), entry.Get("mirrors"), entry.Get("mirrorSourcePolicy").Text()
	switch {
	case !isLocation(strings.TrimPrefix(name, "*.")):
		return errors.New("source must be HOST[:PORT][/PATH] or *.HOST")
	case !slices.Contains([]string{"", "AllowContactingSource", "NeverContactSource"}, policy):
		return errors.New("mirrorSourcePolicy must be AllowContactingSource or NeverContactSource")
	case list == nil || list.Is(yamltext.Null):
		return nil
	case !list.Is(yamltext.List):
		return errors.New("mirrors must be a list")
	}
	var mirrors []string
	for _, mirror := range list.Items {
		if !isLocation(mirror.Text()) {
			return errors.New("a mirror must be HOST[:PORT][/PATH]")
		}
		mirrors = append(mirrors, mirror.Text())
	}
	if !slices.ContainsFunc(mirrors, func(mirror string) bool { return mirror != name }) {
		return nil // OpenShift drops it, policy and all
	}
	source := s[name]
	source.blocked = source.blocked || policy == "NeverContactSource"
	lists := &source.byDigest
	if byTag {
		lists = &source.byTag
	}
	if *lists = append(*lists, mirrors); len(slices.Concat(*lists...)) > maxSetMirrors {
		return fmt.Errorf("its source has more than %d mirrors", maxSetMirrors)
	}
	s[name] = source
	return nil
}

func isLocation(text string) bool {
	_, err := parseImage(text + "/x")
	return err == nil
}

// sourceOf returns the longest source that matches, whichever kind of set it is in, and what follows it.
func (s mirrorSets) sourceOf(name imageName) (longest, rest string) {
	for source := range s {
		if after, matches := cutSource(name, source); matches && cmp.Or(len(source)-len(longest), strings.Compare(longest, source)) > 0 {
			longest, rest = source, after
		}
	}
	return longest, rest
}

func (s mirrorSets) endpoints(name imageName) (endpoints []Endpoint) {
	longest, rest := s.sourceOf(name)
	source := s[longest]
	lists := source.byTag
	if name.digest != "" {
		lists = source.byDigest
	}
	for _, location := range append(mergeMirrors(lists, longest), longest) {
		at, err := name, error(nil)
		if location != longest {
			at, err = parseImage(location + rest + name.version())
		}
		// A mirror is blocked too, if it lies under a source that is.
		if under, _ := s.sourceOf(at); err == nil && !s[under].blocked {
			endpoint := at.at(at.originRoot(), at.path)
			endpoint.NodeLoginOnly = at.host != name.host
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

// cutSource returns what follows a source in an image's repository.
func cutSource(name imageName, source string) (rest string, matches bool) {
	rest, matches = strings.CutPrefix(name.repository(), source)
	if domain, wildcard := strings.CutPrefix(source, "*"); wildcard {
		host, _, _ := strings.Cut(name.host, ":")
		return name.repository()[len(host):], strings.HasSuffix(host, domain)
	}
	return rest, matches && (rest == "" || rest[0] == '/' || rest[0] == ':')
}

// mergeMirrors keeps the order within each list as far as they agree. Like OpenShift, it breaks
// ties and cycles by name, and puts the source last in a list that does not place it.
func mergeMirrors(lists [][]string, source string) (merged []string) {
	followers, waitsFor := map[string][]string{}, map[string]int{}
	for _, list := range lists {
		if !slices.Contains(list, source) {
			list = append(slices.Clone(list), source)
		}
		waitsFor[list[0]] += 0
		for i, next := range list[1:] {
			followers[list[i]] = append(followers[list[i]], next)
			waitsFor[next]++
		}
	}
	enqueue := func(candidates []string) {
		for _, name := range slices.Sorted(slices.Values(candidates)) {
			if count, left := waitsFor[name]; left && count == 0 {
				merged = append(merged, name)
				delete(waitsFor, name)
			}
		}
	}
	enqueue(slices.Collect(maps.Keys(waitsFor)))
	for i := 0; len(waitsFor) > 0; i++ {
		if i == len(merged) {
			first := slices.Min(slices.Collect(maps.Keys(waitsFor)))
			waitsFor[first] = 0
			enqueue([]string{first})
		}
		for _, next := range followers[merged[i]] {
			if _, left := waitsFor[next]; left {
				waitsFor[next]--
			}
		}
		enqueue(followers[merged[i]])
	}
	return merged
}
