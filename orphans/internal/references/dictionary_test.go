package references

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNamesAreFoundInText(t *testing.T) {
	d := &dictionary{words: map[string]*word{}}
	for _, name := range []string{"web-tls", "ca.example.com", "a.a.a"} {
		d.add(name).isName = true
	}
	d.add("shop").isNamespace = true
	names := func(text string) (found []string) {
		d.scan(text, func(w *word, namespace, _ string) {
			if w.isName {
				found = append(found, strings.TrimPrefix(namespace+"/"+w.text, "/"))
			}
		})
		return found
	}
	for text, want := range map[string]string{
		"--cert=web-tls": "web-tls", "$(NS)/web-tls": "web-tls", "shop/web-tls": "shop/web-tls", "shop/x/web-tls": "web-tls",
		"${CERT:-web-tls}": "web-tls", `"a:\nweb-tls"`: "web-tls", "/etc/web-tls.pem": "web-tls", "«web-tls»": "web-tls",
		"x.ca.example.com.pem": "ca.example.com", "shop/ca.example.com": "shop/ca.example.com",
		"old-web-tls web-tls2 ca.example ca. \\": "",
	} {
		assert.Equal(t, want, strings.Join(names(text), " "), text)
	}
	assert.Len(t, names(strings.Repeat("a.", 500_000)), 500_000-2, "each part is visited as often as a name has parts")
}

func TestAffixesAreFoundInText(t *testing.T) {
	for text, want := range map[string]map[string]bool{
		"claimName: cache-{{ repo }}":    {"cache-": true},
		`"secretName": "{{ .Env }}-db"`:  {"-db": true},
		"--secret=$(ENV)-login -n $NS-x": {"-login": true, "-x": false},
		"secretRef: {key: a, name: a-*}": {"a-": true},
		"name: run-%d, ^my-app-.*":       {"run-": false, "my-app-": false},
		"--- a-b - 1- ${A:-b} $((a-1))":  nil,
	} {
		assert.Equal(t, want, (&dictionary{}).search(text).clues, text)
	}
}
