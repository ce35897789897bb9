package project

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pages maps the manual's files to their text.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, root+"/README.md", root+"/CONTRIBUTING.md", root+"/CHANGELOG.md", root+"/examples/README.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = string(text)
	}
	return texts
}

// The snippets are laid over the module as packages of their own, so nothing is written into it.
func TestTheGoInTheDocsCompiles(t *testing.T) {
	top, err := filepath.Abs(root)
	require.NoError(t, err)
	temp, overlay := t.TempDir(), map[string]string{}
	var packages []string
	for path, text := range pages(t) {
		for i, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			name := fmt.Sprint(strings.TrimSuffix(filepath.Base(path), ".md"), "-", i+1)
			require.NoError(t, os.WriteFile(filepath.Join(temp, name), []byte(block[1]), 0o600))
			overlay[filepath.Join(top, "docs", name, "snippet.go")] = filepath.Join(temp, name)
			packages = append(packages, "./docs/"+name)
		}
	}
	require.NotEmpty(t, overlay)
	config, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(temp, "overlay.json"), config, 0o600))
	build(t, append([]string{"-overlay", filepath.Join(temp, "overlay.json")}, packages...)...)
}

func TestTheLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		text = regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			content, err := os.ReadFile(target)
			if link[2] == "" {
				_, err = os.Stat(target)
			} else {
				assert.Contains(t, anchorsOf(string(content)), link[2], "%s links to %s", path, target)
			}
			assert.NoError(t, err, path)
		}
	}
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(text string) (anchors []string) {
	text = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "")
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, "#"+strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestTheTestsThatTheDocsNameExist(t *testing.T) {
	var sources strings.Builder
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			var source []byte
			source, err = os.ReadFile(path)
			sources.Write(source)
		}
		return err
	}))
	for path, text := range pages(t) {
		for _, name := range regexp.MustCompile("`(Test[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(sources.String(), "func "+name[1]+"("), "%s names %s", path, name[1]) //nolint:testifylint // Contains would print every test
		}
	}
}
