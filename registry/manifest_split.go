package registry

import (
	"path"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// splitImage is the keys of one map that together name an image, by the last word of each:
// repository and tag, or sidecarImage and sidecarImageTag.
type splitImage map[string]yamltext.Field

var (
	partWords    = []string{"registry", "repository", "image", "name", "tag", "version", "digest"}
	partSynonyms = map[string]string{"repo": "repository", "sha": "digest"}
)

// scanSplit finds the images that a map spreads over several keys, and returns those keys' values.
func (s *scanner) scanSplit(node *yamltext.Node, key string, by hint) map[*yamltext.Node]bool {
	var stems []string
	groups := map[string]splitImage{}
	for _, field := range node.Fields {
		words := wordsOf(field.Key)
		if len(words) == 0 || field.Value.Text() == "" {
			continue
		}
		part := words[len(words)-1]
		if synonym, found := partSynonyms[part]; found {
			part = synonym
		}
		if !slices.Contains(partWords, part) {
			continue
		}
		stem := strings.TrimSuffix(strings.Join(words[:len(words)-1], ""), "image")
		if groups[stem] == nil {
			groups[stem], stems = splitImage{}, append(stems, stem)
		}
		if _, taken := groups[stem][part]; !taken || keyHint(field.Key) >= named {
			groups[stem][part] = field
		}
	}

	used := map[*yamltext.Node]bool{}
	if groups["new"] != nil && by >= named { // kustomize matches by name, and writes newName and newTag
		used[node.Get("name")] = true
		delete(groups, "")
	}
	for _, stem := range stems {
		parent := by
		if stem != "" && stem != "new" {
			parent = unrelated
		}
		fields, version, how := groups[stem].join(parent, pluralOnly(key, by) != unrelated)
		if how == noImage {
			continue
		}
		var rest strings.Builder
		for _, field := range fields[1:] {
			rest.WriteString("/" + field.Value.Text())
		}
		head := strings.TrimSuffix(fields[0].Value.Text(), "/")
		if judge(head+rest.String()+version, explicit) == noImage {
			continue
		}
		for _, field := range fields {
			used[field.Value] = true
		}
		s.within(fields[0].Key, func() { s.add(fields[0].Value, 0, head, rest.String()+version, how) })
	}
	return used
}

// join returns the fields that make up the repository, in order, and the tag and digest.
func (g splitImage) join(parent hint, inList bool) (fields []yamltext.Field, version string, how certainty) {
	text := func(part string) string { return g[part].Value.Text() }
	isNamed := parent >= related
	for _, part := range []string{"registry", "repository", "image", "name"} {
		field, found := g[part]
		isNamed = isNamed || (found && keyHint(field.Key) >= named)
		switch {
		case !found || !field.Value.Is(yamltext.String):
		case part == "name" && !g.nameIsPart(parent, inList):
		case part == "image" && hasHost(text(part)), part == "repository" && hasHost(text(part)) && text("registry") != "" && strings.HasPrefix(text(part), text("registry")):
			fields = []yamltext.Field{field}
		default:
			fields = append(fields, field)
		}
	}
	if len(fields) == 0 || fields[len(fields)-1] == g["registry"] {
		return nil, "", noImage
	}
	last := fields[len(fields)-1]
	if !strings.ContainsAny(path.Base(last.Value.Text()), ":@") {
		version = g.version(isNamed)
	}
	switch {
	case isNamed && (len(fields) > 1 || version != ""), parent >= named && last == g["repository"]:
		return fields, version, certain
	case version != "" && (len(fields) > 1 || strings.Contains(last.Value.Text(), "/")):
		return fields, version, guess // it may be a Git repository or a chart
	}
	return nil, "", noImage
}

// nameIsPart tells an image's name from the name of the thing that has the image.
func (g splitImage) nameIsPart(parent hint, inList bool) bool {
	name, repository := g["name"], g["repository"].Value.Text()
	if g["image"].Value != nil || (repository != "" && (inList || path.Base(repository) == name.Value.Text())) {
		return false
	}
	return parent >= named || keyHint(name.Key) >= named
}

func (g splitImage) version(isNamed bool) (version string) {
	tag := g["tag"].Value.Text()
	if tag == "" && isNamed {
		tag = g["version"].Value.Text()
	}
	switch {
	case strings.HasPrefix(tag, "sha256:"):
		return "@" + tag
	case tag != "":
		version = ":" + tag
	}
	if digest := g["digest"].Value.Text(); digest != "" && !strings.Contains(version, "@") {
		version += "@sha256:" + strings.TrimPrefix(digest, "sha256:")
	}
	return version
}

func hasHost(repository string) bool {
	first, _, found := strings.Cut(repository, "/")
	return found && strings.ContainsAny(first, ".:")
}
