package references

import (
	"slices"
	"strings"
)

// scanAffixes visits the fixed parts of templates and patterns, with the text before them: a word
// that ends in a dash, as in cache-{{repo}} or ^partner-.*, and what follows a placeholder, as in $(ENV)-login.
func scanAffixes(text string, visit func(affix, before string)) {
	for end := 0; ; {
		dash := strings.IndexByte(text[end:], '-')
		if dash < 0 {
			return
		}
		dash += end
		start := dash
		for start > end && inWord[text[start-1]] {
			start--
		}
		end = endOfWord(text, dash)
		var lead byte
		if start > 0 {
			lead = text[start-1]
		}
		affix := ""
		switch {
		case lead == '$' || lead == '%' || (start == dash && strings.IndexByte("})]>*", lead) >= 0):
			affix = text[dash:end]
		case start < dash && text[end-1] == '-':
			affix = text[start:end]
		}
		if len(affix) <= longestName && strings.ContainsAny(affix, "abcdefghijklmnopqrstuvwxyz") {
			visit(strings.Clone(affix), text[:start]) // a copy lets go of the text
		}
	}
}

func namesKind(lower string) bool {
	return slices.ContainsFunc([]string{"secret", "configmap", "config-map", "config_map", "claim", "pvc", "account", "credential"},
		func(kind string) bool { return strings.Contains(lower, kind) })
}

// followsKey reports whether the next word of a configuration file or a command line is meant as a
// reference, as after "secretName: ", "--secret=$(ENV)" and "secretRef: {key: a, name: ".
func followsKey(before string) bool {
	const window = 80
	before = strings.ToLower(before[max(0, len(before)-window):])
	if placeholder := strings.LastIndexAny(before, "{$"); placeholder >= 0 && strings.ContainsAny(before[len(before)-1:], "})") {
		before = strings.TrimRight(before[:placeholder], "{$")
	}
	upToKey := strings.TrimRight(before, "\"':= \t\n")
	key := upToKey[strings.LastIndexAny(upToKey, "\"'{,. \t\n")+1:]
	return upToKey != before && (namesKind(key) || (key == "name" && namesKind(upToKey)))
}
