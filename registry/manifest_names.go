package registry

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// hint is what the name of a key, a flag or a variable says about its value.
type hint int

const (
	unrelated hint = iota
	sensitive      // DB_PASSWORD: never reported, whatever it looks like
	related        // --shell-image-win, or any key under "images"
	named          // sidecarImage
	explicit       // image, or a named flag or variable: even a single word counts
)

// certainty is whether a value is an image.
type certainty int

const (
	noImage certainty = iota
	guess
	certain
)

var (
	word       = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)
	versionTag = regexp.MustCompile(`^(v?\d+\.\d+.*|v\d+.*|latest|stable|main|master|nightly|edge)$`)
	portNumber = regexp.MustCompile(`^(80|443|\d{4,5})$`)
	year       = regexp.MustCompile(`^20[1-3]\d$`)

	// What may follow "image" in a name that is still the image's, and what makes it another thing's.
	imageSuffixes = strings.Fields("name names ref reference url uri repository repo override spec")
	otherSubjects = strings.Fields("pull policy secret secrets password token tag version digest registry prefix format type dir file id")
	secretWords   = strings.Fields("password passwd secret token key credentials auth dsn")

	switchWords    = strings.Fields("true false yes no y n on off enabled disabled none null nil auto default always never latest unset")
	fileExtensions = strings.Fields(".png .jpg .jpeg .gif .svg .webp .ico .iso .img .qcow2 .raw .vhd .vmdk .ova .tar .gz .tgz .yaml .yml .json .txt")
	// These serve source code or name API groups, and hold no images.
	codeHosts = strings.Fields("github.com gitlab.com bitbucket.org golang.org google.golang.org gopkg.in k8s.io sigs.k8s.io kubernetes.io")
)

func wordsOf(name string) []string {
	words := word.FindAllString(name[strings.LastIndex(name, "/")+1:], -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	return words
}

func hasAny(words, wanted []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

// keyHint reads the name of a key.
func keyHint(name string) hint {
	words := wordsOf(name)
	i := slices.IndexFunc(words, func(word string) bool {
		return word == "img" || strings.HasSuffix(word, "image") || strings.HasSuffix(word, "images")
	})
	if i < 0 {
		if len(words) > 0 && slices.Contains(secretWords, words[len(words)-1]) {
			return sensitive
		}
		return unrelated
	}
	switch after := words[i+1:]; {
	case name == "image" || strings.HasPrefix(name, "RELATED_IMAGE_"):
		return explicit
	case len(after) == 0, len(after) == 1 && hasAny(after, imageSuffixes), after[len(after)-1] == "image":
		return named
	case hasAny(after[len(after)-1:], secretWords):
		return sensitive
	case hasAny(after[len(after)-1:], otherSubjects):
		return unrelated
	}
	return related
}

// settingHint reads the name of a flag, a variable or a ConfigMap's key.
func settingHint(name string) hint {
	hint := keyHint(name)
	if words := wordsOf(name); hint == named && strings.HasSuffix(words[len(words)-1], "image") {
		return explicit
	}
	return hint
}

// judge says whether a value is an image, given what its name says.
func judge(value string, by hint) certainty {
	if by == sensitive || len(value) > 1000 || (by < named && !strings.ContainsAny(value, ":/")) {
		return noImage
	}
	name, err := parseImage(value)
	if err != nil {
		return noImage
	}
	first, _, hasSlash := strings.Cut(value, "/")
	hasHost := hasSlash && (first == name.host || first == dockerHubIndex)
	switch {
	case slices.Contains(codeHosts, name.host), hasHost && !strings.ContainsAny(first, ".:") && first != "localhost":
		return noImage
	case !hasSlash && name.digest == "" && isAddress(first, name.tag, by):
		return noImage
	case name.version() == "":
		return judgeUntagged(value, by, hasSlash, hasHost)
	case by >= named:
		return certain
	case name.digest == "" && !looksTagged(name, hasSlash, hasHost):
		return noImage
	case by == related:
		return certain
	}
	return guess
}

// isAddress recognises HOST:PORT and other things with a colon, such as sha256:0123.
func isAddress(value, tag string, by hint) bool {
	host, _, _ := strings.Cut(value, ":")
	if strings.Contains(host, ".") || host == "localhost" {
		return by < named || strings.Trim(tag, "0123456789") == ""
	}
	return host == "sha256" || isPort(tag)
}

func isPort(tag string) bool { return portNumber.MatchString(tag) && !year.MatchString(tag) }

func judgeUntagged(value string, by hint, hasSlash, hasHost bool) certainty {
	switch {
	case slices.Contains(fileExtensions, path.Ext(value)), slices.Contains(switchWords, value), value[0] <= '9' && !hasHost:
		return noImage
	case by == explicit, by == named && hasSlash, by == related && hasHost:
		return certain
	case by == named:
		return guess
	}
	return noImage
}

// looksTagged tells a tag from a port, a taint's effect or the second half of a pair.
func looksTagged(name imageName, hasSlash, hasHost bool) bool {
	switch {
	case versionTag.MatchString(name.tag):
		return hasSlash || path.Base(name.path)[0] > '9' // not a time, such as 12:30.5
	case isPort(name.tag):
		return false
	case hasHost:
		return strings.ContainsAny(name.tag, "0123456789") || strings.Contains(name.path, "/")
	}
	return hasSlash && strings.ContainsAny(name.tag, "0123456789") && strings.ContainsAny(name.tag, ".-")
}
