package registry

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// splitImage is the parts that together may name an image, by their roles.
type splitImage map[string]*part

// scanSplit finds the images that the innermost scope spreads over several keys, and marks those as taken.
func (s *scanner) scanSplit(node *yamltext.Node, key string, by hint) {
	in := &s.scopes[len(s.scopes)-1]
	if in.images["new"] != nil && by >= named { // kustomize matches by name, and writes newName and newTag
		in.take(node.Get("name"))
		delete(in.images, "")
	}
	if hub := in.images[""]["registry"]; hub.isHub() && in.images[""]["tag"].text() != "" {
		use := s.object
		use.Path = s.pathOf(hub)
		span, _ := hub.node.Span(hub.at, hub.at+1)
		s.hubs = append(s.hubs, foundImage{ImageUse: use, head: span})
	}
	for _, stem := range in.stems {
		parent, group := by, in.images[stem]
		if stem != "" && stem != "new" {
			parent = unrelated
		}
		parts, isNamed := group.repositoryParts(parent, pluralOnly(key, by) != unrelated)
		if len(parts) == 0 {
			continue
		}
		s.under(parts[len(parts)-1].key, func() {
			if s.scanJoined(group, parts, parent, isNamed) {
				for _, part := range parts {
					in.take(part.node)
				}
			}
		})
	}
}

func (in *scope) take(node *yamltext.Node) {
	if in.taken == nil {
		in.taken = map[*yamltext.Node]bool{}
	}
	in.taken[node] = true
}

// scanJoined reports false if the parts are a name in one piece, or no image's.
func (s *scanner) scanJoined(group splitImage, own []*part, parent hint, isNamed bool) bool {
	first, last := own[0], own[len(own)-1]
	if len(own) == 1 && isOtherWord(last.text()) {
		return false
	}
	parts, version := s.complete(group, own, isNamed)
	name, tagged := joinParts(parts), hasVersion(last.text())
	if len(parts) == 1 && version == "" && (parent < named || keyHint(last.key) >= named) {
		return false
	}
	how := s.judge(name+version, named)
	prefix, isSure := s.sharedPrefix()
	if parts[0] == prefix && how == mayFollow(prefix.key) { // a Docker Hub account, which is in front already
		how = certain
	}
	switch {
	case how == noImage, !isNamed && (version == "" || !strings.Contains(name, "/")):
		return false
	case !isNamed: // a Git repository or a chart has these keys too
		how = onlyLooks
	case !tagged && version == "":
		how = noTag
	case how != certain:
	case !tagged && !hasHost(name) && cmp.Or(group["tag"], group["digest"]) == nil && (s.isForeign() || !strings.Contains(name, "/")):
		how = foreign // a machine's image has a name and a version too
	case tagged && len(own) > 1 && parent < named && !slices.Contains(wordsOf(first.key), "image") && !first.isHub() &&
		(!hasHost(name) || strings.Contains(last.text(), "/")): // a name that is whole, beside a registry that may be for something else
		parts, name, how, first = []*part{last}, last.text(), mayFollow(first.key), last
	case first == group["repository"] && group["registry"] != nil && !strings.HasPrefix(name, group["registry"].text()):
		how = mayFollow(group["registry"].key)
	case len(own) > 1 && isSure && slices.Contains(prefix.steps, "global") && !prefix.isHub(): // charts differ in which one wins
		how = verdict("the product may take " + prefix.key + " as its registry")
	}
	head := strings.TrimSuffix(parts[0].text(), "/")
	s.addJoined(parts[0], first, head, name[len(head):]+version, how)
	return true
}

// complete takes the registry and the tag that a name lacks from the scopes around it.
func (s *scanner) complete(group splitImage, parts []*part, isNamed bool) (_ []*part, version string) {
	name := joinParts(parts)
	if hasVersion(name) {
		return parts, ""
	}
	expectsTag := cmp.Or(group["tag"], group["version"]) != nil || parts[0].isHub()
	if prefix, isSure := s.sharedPrefix(); isNamed && isSure && !s.isForeign() && !hasHost(name) && !slices.Contains(parts, prefix) {
		if takesPaths := prefix.role == "registry" && !prefix.isHub(); takesPaths || !strings.Contains(name, "/") {
			parts, expectsTag = slices.Concat([]*part{prefix}, parts), true
		}
	}
	if version = group.version(isNamed); version == "" && isNamed && expectsTag {
		version = s.sharedVersion(joinParts(parts)).version(true)
	}
	if judgeAlone("a/b"+version, declared) == noImage { // such as a placeholder
		version = ""
	}
	return parts, version
}

func joinParts(parts []*part) string {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = strings.TrimSuffix(part.text(), "/")
	}
	return strings.Join(texts, "/")
}

// repositoryParts returns the parts that make up the repository, in order, and whether anything
// says that it is an image's.
func (g splitImage) repositoryParts(parent hint, inList bool) (parts []*part, isNamed bool) {
	isNamed = parent >= related
	for _, role := range []string{"registry", "repository", "image", "name"} {
		p := g[role]
		isNamed = isNamed || (p != nil && keyHint(p.key) >= named)
		switch {
		case p == nil, role == "name" && !g.nameIsPart(parent, inList):
		case hasHost(p.text()), len(parts) > 0 && parts[0].isHub() && strings.Contains(p.text(), "/"):
			parts = []*part{p}
		default:
			parts = append(parts, p)
		}
	}
	if len(parts) == 0 || parts[len(parts)-1] == g["registry"] {
		return nil, false
	}
	return parts, isNamed
}

// nameIsPart tells an image's name from the name of the thing that has the image.
func (g splitImage) nameIsPart(parent hint, inList bool) bool {
	name, repository := g["name"], g["repository"].text()
	if g["image"] != nil || (repository != "" && (inList || path.Base(repository) == name.text())) {
		return false
	}
	return parent >= named || keyHint(name.key) >= named
}

// version returns the tag and the digest. A key named "version" counts only if it is known to be an image's.
func (g splitImage) version(isNamed bool) (version string) {
	tag := g["tag"].text()
	if tag == "" && isNamed {
		tag = g["version"].text()
	}
	switch variant := g["variant"].text(); {
	case strings.HasPrefix(tag, "sha256:"):
		return "@" + tag
	case tag != "" && variant != "" && !strings.HasSuffix(tag, variant):
		version = ":" + tag + "-" + variant
	case tag != "":
		version = ":" + tag
	}
	if digest := g["digest"].text(); digest != "" && !strings.Contains(version, "@") {
		version += "@sha256:" + strings.TrimPrefix(digest, "sha256:")
	}
	return version
}
