package references

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const longestName = validation.DNS1123SubdomainMaxLength

// dictionary finds the targets' names and namespaces in text, in time that is linear in the text.
type dictionary struct {
	words map[string]*word
	// plausible is indexed by a word's first byte and its length. It spares most words a lookup.
	plausible [256][longestName + 1]bool
}

type word struct {
	text                string
	isName, isNamespace bool
	// isSought is true for a word by which an object that is no target may be found.
	isSought bool
	// continues is true for the start of a dotted name.
	continues bool
}

// distinctive reports whether a name is unlikely to occur by chance, as "config" or "8080" do.
func (w *word) distinctive() bool { return strings.ContainsAny(w.text, "-.") }

func (d *dictionary) add(text string) *word {
	if dot := strings.LastIndexByte(text, '.'); dot > 0 {
		d.add(text[:dot]).continues = true
	}
	if d.words[text] == nil {
		d.words[text] = &word{text: text}
	}
	if text != "" && len(text) <= longestName {
		d.plausible[text[0]][len(text)] = true
	}
	return d.words[text]
}

func (d *dictionary) lookUp(text string) *word {
	if text == "" || len(text) > longestName || !d.plausible[text[0]][len(text)] {
		return nil
	}
	return d.words[text]
}

var inWord = func() (table [256]bool) {
	for _, b := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-") {
		table[b] = true
	}
	return table
}()

func endOfWord(text string, i int) int {
	for i < len(text) && inWord[text[i]] {
		i++
	}
	return i
}

// scan visits the known words of a text, with what stands before them and the namespace of those that are written as
// NAMESPACE/NAME. Each run of a dotted word's parts counts, as of a name in a host or a file name.
func (d *dictionary) scan(text string, visit func(w *word, namespace, before string)) {
	namespace, nameStart := "", -1
	for start := 0; start < len(text); {
		if b := text[start]; !inWord[b] || b == '-' { // a name starts with no dash, but ${NAME:-default} has one
			if start++; b == '\\' && start < len(text) && (text[start] == 'n' || text[start] == 't') {
				start++
			}
			continue
		}
		if start != nameStart {
			namespace = ""
		}
		end := endOfWord(text, start)
		first := d.lookUp(strings.TrimRight(text[start:end], "-"))
		for w, last := first, end; w != nil; w = d.lookUp(text[start:last]) {
			visit(w, namespace, text[:start])
			if !w.continues || last == len(text) || text[last] != '.' {
				break
			}
			last = endOfWord(text, last+1)
		}
		if first != nil && first.isNamespace && end < len(text) && text[end] == '/' {
			namespace, nameStart = first.text, end+1
		}
		start = end
	}
}
