package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// part is a key, a variable or a flag whose value may be a piece of an image's name.
type part struct {
	key, role string
	node      *yamltext.Node
	at        int // where the value begins in the node's text
	// Its path is that much of the scanner's, and then the steps.
	depth int
	steps []string
}

func (p *part) text() string {
	if p == nil {
		return ""
	}
	return p.node.Text()[p.at:]
}

// isHub recognises a registry that is put in front of single words only.
func (p *part) isHub() bool {
	return p != nil && strings.EqualFold(strings.TrimLeft(p.key, "-"), "hub")
}

// scope is the parts in one map or list. They are grouped by what their names begin with, so
// sidecarImage and sidecarImageTag are the image and the tag of "sidecar".
type scope struct {
	images      map[string]splitImage
	stems       []string // in order
	taken       map[*yamltext.Node]bool
	hasVersion  bool
	global      bool
	ofImage     bool   // it is the value of a key such as "image"
	registryKey string // in a text that has no parts
}

// roles says what a part is, by the last word of its name.
var roles = map[string]string{
	"registry": "registry", "hub": "registry", "prefix": "registry", "repository": "repository", "repo": "repository", "image": "image",
	"name": "name", "tag": "tag", "version": "version", "variant": "variant", "digest": "digest", "sha": "digest",
}

// enter puts a collection's parts in scope, and those under its key "global", as Helm's values have them.
func (s *scanner) enter(node *yamltext.Node) (leave func()) {
	outer := len(s.scopes)
	if global := node.Get("global"); global.Is(yamltext.Map) {
		s.push(global.Get("image"), "global", "image")
		s.push(global, "global")
	}
	s.push(node)
	return func() { s.scopes = s.scopes[:outer] }
}

func (s *scanner) push(node *yamltext.Node, under ...string) {
	if node == nil {
		return
	}
	in := scope{global: len(under) > 0 || (len(s.path) > 0 && s.path[len(s.path)-1] == "global")}
	in.ofImage = !in.global && len(s.names) > 0 && keyHint(s.names[len(s.names)-1]) >= named
	add := func(key string, value *yamltext.Node, at int, steps ...string) {
		if value != nil && value.Kind < yamltext.List && key != "apiVersion" {
			in.add(part{key: key, node: value, at: at, depth: len(s.path), steps: slices.Concat(under, steps)})
		}
	}
	for _, field := range node.Fields {
		add(field.Key, field.Value, 0, field.Key)
	}
	for i, item := range node.Items {
		switch flag, _, assigned := strings.Cut(item.Text(), "="); {
		case assigned && (isFlag(flag) || variable.MatchString(flag)):
			add(flag, item, len(flag)+1, index(i))
		case isFlag(flag) && i+1 < len(node.Items) && !strings.HasPrefix(node.Items[i+1].Text(), "-"):
			add(flag, node.Items[i+1], 0, index(i+1))
		case item.Get("valueFrom") != nil: // it has a value, but not here
			add(item.Get("name").Text(), &yamltext.Node{}, 0)
		case item.Get("name") != nil:
			add(item.Get("name").Text(), item.Get("default"), 0, index(i), "default")
			add(item.Get("name").Text(), item.Get("value"), 0, index(i), "value")
		}
	}
	s.scopes = append(s.scopes, in)
}

func (in *scope) add(p part) {
	words := wordsOf(p.key)
	if len(words) == 0 {
		return
	}
	last, stem := words[len(words)-1], strings.Join(words[:len(words)-1], "")
	role, forImage := roles[last], strings.HasSuffix(stem, "image") || last == "image"
	isVersion := role == "tag" || role == "version" || role == "digest"
	if role == "" || (last == "prefix" && !forImage) || (!isVersion && (p.text() == "" || !p.node.Is(yamltext.String))) {
		return
	}
	if in.images == nil {
		in.images = map[string]splitImage{}
	}
	if stem = strings.TrimSuffix(stem, "image"); in.images[stem] == nil {
		in.images[stem], in.stems = splitImage{}, append(in.stems, stem)
	}
	if in.images[stem][role].text() == "" || forImage {
		p.role = role
		in.images[stem][role] = new(p)
	}
	in.hasVersion = in.hasVersion || isVersion
}

// sharedPrefix finds the nearest registry that may be meant for all images below it, and says
// whether it certainly is.
func (s *scanner) sharedPrefix() (prefix *part, isSure bool) {
	for _, in := range slices.Backward(s.scopes) {
		for _, stem := range []string{"", "global", "default", "systemdefault", "docker", "container"} {
			group := in.images[stem]
			if prefix = cmp.Or(group["registry"], group["repository"]); prefix == nil {
				continue
			}
			isOwn := group["image"] != nil || (in.ofImage && group["name"] != nil) || (group["registry"] != nil && group["repository"] != nil)
			sample := strings.TrimSuffix(prefix.text(), "/") + "/x:v1"
			switch {
			case judgeAlone(sample, named) == noImage, !prefix.isHub() && hasVersion(prefix.text()) && judgeAlone(prefix.text(), named) == certain:
			case prefix.isHub() && (hasHost(sample) || cmp.Or(group["tag"], group["image"]) != nil):
				return prefix, true
			case hasHost(sample) && !isOwn:
				// Beside a tag, a registry is for several images, and a repository may be one.
				hasTag, isRegistry := group["tag"] != nil, prefix.role == "registry"
				return prefix, in.global || (hasTag && isRegistry) || (!hasTag && slices.Contains(wordsOf(prefix.key), "image"))
			}
		}
	}
	return nil, false
}

// sharedVersion finds the nearest tag that is meant for all images, or the version of the product
// that the repository is named for, as meshVersion is for example.com/mesh/proxy.
func (s *scanner) sharedVersion(repository string) splitImage {
	stems := strings.Split(strings.NewReplacer("-", "", "_", "").Replace(repository), "/")
	slices.Reverse(stems)
	for _, in := range slices.Backward(s.scopes) {
		for _, stem := range append(stems, "", "global") {
			group := in.images[stem]
			isShared := group["image"] == nil || group["registry"] != nil
			if isShared && group.version(stem != "" || in.global) != "" && group["digest"].text() == "" {
				return group
			}
		}
	}
	return nil
}
