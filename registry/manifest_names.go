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
	named          // image, sidecarImage, --x-image
	declared       // by a convention or by the user: any valid name counts
)

// verdict is whether a value is an image. Any but these two is a guess, and says why.
type verdict string

const (
	certain verdict = ""
	noImage verdict = "it is no image"

	onlyLooks verdict = "it only looks like an image"
	noTag     verdict = "its tag is missing, and may come from another field or from the product's version"
	noHostTag verdict = "its registry and its tag are missing"
	foreign   verdict = "it may be a picture or a machine's image"
	pushed    verdict = "it may be pushed, not pulled"
)

func mayFollow(key string) verdict { return verdict("the product may put " + key + " in front of it") }

var (
	versionTag   = regexp.MustCompile(`^(v?\d+\.\d+.*|v\d+.*|latest|stable|main|master|nightly|edge)$`)
	portNumber   = regexp.MustCompile(`^(80|443|\d{4,5})$`)
	registryHost = regexp.MustCompile(`^[^/]*(registry|docker|quay|harbor|cr\.|pkg\.dev|:\d)`)
	year         = regexp.MustCompile(`^20[1-3]\d$`)

	// What may follow "image" in a name that is still the image's, and what makes it another thing's.
	imageSuffixes = strings.Fields("name names ref reference url uri repository repo override spec")
	otherSubjects = strings.Fields("pull policy secret secrets password token tag version digest registry prefix format type dir file id")
	secretWords   = strings.Fields("password passwd secret token key credentials auth dsn")

	// Under these, an image is a picture or a machine's disk, or what a build makes.
	foreignWords = strings.Fields("background logo avatar gravatar icon favicon banner wallpaper thumbnail splash theme machine machines vm ami os boot disk disks")
	pushedWords  = strings.Fields("output destination dest push")

	// In a container, these stand where an injector will put the image.
	injectedWords = strings.Fields("auto injected placeholder none unused")

	switchWords    = strings.Fields("true false yes no y n on off enabled disabled none null nil auto default always never latest unset")
	fileExtensions = strings.Fields(".png .jpg .jpeg .gif .svg .webp .ico .iso .img .qcow2 .raw .vhd .vmdk .ova .tar .gz .tgz .yaml .yml .json .txt")
	// These serve source code or name API groups, and hold no images.
	codeHosts = strings.Fields("github.com gitlab.com bitbucket.org golang.org google.golang.org gopkg.in k8s.io sigs.k8s.io kubernetes.io")
)

// wordsOf splits a name in camel case, or with any separator, after its last slash.
func wordsOf(name string) (words []string) {
	name = name[strings.LastIndex(name, "/")+1:]
	class := func(i int) byte {
		switch {
		case i == len(name):
		case 'a' <= name[i] && name[i] <= 'z':
			return 'a'
		case 'A' <= name[i] && name[i] <= 'Z':
			return 'A'
		case '0' <= name[i] && name[i] <= '9':
			return '0'
		}
		return 0
	}
	for start, end := 0, 1; end <= len(name); end++ {
		switch last, next := class(end-1), class(end); {
		case last == 0:
			start = end
		case last != next && (last != 'A' || next != 'a'), last == 'A' && next == 'A' && class(end+1) == 'a':
			words, start = append(words, strings.ToLower(name[start:end])), end
		}
	}
	return words
}

func hasAny(words, wanted []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

// keyHint reads the name of a key, a flag or a variable.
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
	case strings.HasPrefix(name, "RELATED_IMAGE_"):
		return declared
	case len(after) == 0, len(after) == 1 && hasAny(after, imageSuffixes), after[len(after)-1] == "image":
		return named
	case hasAny(after[len(after)-1:], secretWords):
		return sensitive
	case hasAny(after[len(after)-1:], otherSubjects):
		return unrelated
	}
	return related
}

// judge says whether a value is a whole image name, given its own name and what is around it.
func (s *scanner) judge(value string, by hint) verdict {
	how := judgeAlone(value, by)
	if how == noImage && by != sensitive && strings.Contains(value, ":") && slices.Contains(s.images, value) {
		return certain
	}
	if how == noImage || by == declared {
		return how
	}
	switch tagged := hasVersion(value); {
	case s.isForeign() && !tagged && !hasHost(value):
		return noImage
	case s.isForeign() && (!tagged || !strings.Contains(value, "/")):
		return foreign
	case how != certain:
		return how
	case s.isAbout(2, pushedWords...):
		return pushed
	case !tagged && (s.isAbout(1, "repository", "repo", "base") || slices.ContainsFunc(s.scopes, func(in scope) bool { return in.hasVersion })):
		return noTag
	}
	switch prefix, _ := s.sharedPrefix(); {
	case hasHost(value):
	case prefix != nil:
		return mayFollow(prefix.key)
	case len(s.scopes) > 0 && s.scopes[len(s.scopes)-1].registryKey != "":
		return mayFollow(s.scopes[len(s.scopes)-1].registryKey)
	}
	return certain
}

// isAbout looks for words in the last few names that lead to the current value.
func (s *scanner) isAbout(few int, words ...string) bool {
	return slices.ContainsFunc(s.names[max(0, len(s.names)-few):], func(name string) bool { return hasAny(wordsOf(name), words) })
}

func (s *scanner) isForeign() bool {
	return s.isAbout(3, foreignWords...) || strings.Contains(s.object.Kind, "Machine")
}

func hasVersion(image string) bool { return strings.ContainsAny(path.Base(image), ":@") }

func hasHost(repository string) bool {
	first, _, found := strings.Cut(repository, "/")
	return found && (strings.ContainsAny(first, ".:") || first == "localhost")
}

func judgeAlone(value string, by hint) verdict {
	if by == sensitive || !mayBeName(value, by) {
		return noImage
	}
	name, err := parseImage(value)
	if err != nil {
		return noImage
	}
	first, _, hasSlash := strings.Cut(value, "/")
	hasHost := hasSlash && (first == name.host || first == dockerHubIndex)
	switch {
	case by == declared && !slices.Contains(switchWords, value):
		return certain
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
	return onlyLooks
}

// mayBeName spares most values the cost of being parsed.
func mayBeName(value string, by hint) bool {
	if len(value) > 1000 || (by < named && !strings.Contains(value, ":") && (by < related || !strings.Contains(value, "/"))) {
		return false
	}
	return !strings.ContainsAny(value, " \n{}()$=*<>") && !strings.HasSuffix(value, ":") && !strings.Contains(value, "//")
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

// isOtherWord recognises a file's name and a switch.
func isOtherWord(value string) bool {
	return slices.Contains(fileExtensions, path.Ext(value)) || slices.Contains(switchWords, value)
}

func judgeUntagged(value string, by hint, hasSlash, hasHost bool) verdict {
	switch {
	case isOtherWord(value), value[0] <= '9' && !hasHost:
		return noImage
	case by == named && hasHost && registryHost.MatchString(value): // or it may be a URL without its scheme
		return certain
	case by >= related && hasHost:
		return noTag
	case by == named && (hasSlash || !strings.Contains(value, ".")):
		return noHostTag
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
