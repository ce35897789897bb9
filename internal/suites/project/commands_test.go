package project

import (
	"bufio"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup/rules"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func blocks(text, language string) (found []string) {
	for _, block := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```").FindAllStringSubmatch(text, -1) {
		if block[1] == language {
			found = append(found, strings.ReplaceAll(block[2], "\\\n", ""))
		}
	}
	return found
}

const rulesHeader = "apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n"

// rulesIn returns a page's rules files. A block that begins with a rule stands for a file of them.
func rulesIn(text string) (files []string) {
	for _, block := range blocks(text, "yaml") {
		if strings.HasPrefix(block, "- name:") {
			block = rulesHeader + block
		}
		if strings.HasPrefix(block, rulesHeader) {
			files = append(files, block)
		}
	}
	return files
}

func TestTheRulesInTheDocsAreValid(t *testing.T) {
	cluster, checked := kubetest.Connect(t, shared.Env(t).Config), 0
	for path, text := range pages(t) {
		for _, block := range rulesIn(text) {
			file, err := rules.Parse(path, strings.NewReader(block))
			require.NoError(t, err)
			assert.NoError(t, file.Check(t.Context(), cluster))
			checked++
		}
	}
	assert.Positive(t, checked)
}

func shell(t *testing.T, folder, path, kubeconfig, line string) (string, error) {
	command := exec.CommandContext(t.Context(), "bash", "-c", line)
	command.Dir, command.Env = folder, []string{"PATH=" + path, "HOME=" + folder, "KUBECONFIG=" + kubeconfig}
	output, err := command.CombinedOutput()
	return string(output), err
}

// testCommandLines runs each command line of our programs in the docs and the helps as far as it gets without a cluster.
func testCommandLines(t *testing.T, programs string) {
	folder, checked := t.TempDir(), 0
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	for name, content := range map[string]string{
		"reaper.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}", ".docker/config.json": `{"auths": {"corp.example": {"auth": "YTpi"}}}`,
		"key.txt":    key.String(),
		"rules.yaml": rulesHeader + "- {name: a, resources: [cm], olderThan: 1d}", "install.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: a}}", "backups/empty": "",
		"plan.json":    `{"entries": [], "dryRun": true}`,
		"objects.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: a, annotations: {test.kubesweep.io/expect: kept}}}",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	texts := maps.Clone(pages(t))
	entries, err := os.ReadDir(programs)
	require.NoError(t, err)
	for _, entry := range entries {
		for subcommand, help := range helps(t, filepath.Join(programs, entry.Name())) {
			if examples := regexp.MustCompile(`\nExamples:\n((?:  .*\n)+)`).FindStringSubmatch(help); examples != nil {
				texts[entry.Name()+" "+subcommand] = "```sh\n" + strings.ReplaceAll("\n"+examples[1], "\n  ", "\n") + "```"
			} else {
				assert.NotContains(t, help, "As for kubectl", "%s %s has no example", entry.Name(), subcommand)
			}
		}
	}
	for path, text := range texts {
		prompts := regexp.MustCompile(`(?m)^\$ .*\n`).FindAllString(strings.Join(blocks(text, "console"), ""), -1)
		typed := strings.Join(slices.Concat(blocks(text, "sh"), prompts), "")
		for _, found := range regexp.MustCompile(`(?m)(?:^|^\$ |\| )([a-z-]+) ([^|>#\n]*)`).FindAllStringSubmatch(typed, -1) {
			if _, err := os.Stat(filepath.Join(programs, found[1])); err != nil {
				continue
			}
			line := regexp.MustCompile(`"?\$\(.*?\)"?|"?\$\w+"?`).ReplaceAllString(found[1]+" "+found[2], "value")
			line = strings.Replace(line, "--backup-recipient value", "--backup-recipient "+key.Recipient().String(), 1)
			if strings.Contains(line, "image-check check") && !strings.Contains(line, "--cluster") { // it would ask a registry
				line += " --help"
			}
			if output, err := shell(t, folder, programs, filepath.Join(folder, "absent"), line+" <install.yaml >/dev/null"); err != nil {
				assert.Regexp(t, `^[\w -]+: (cluster "\w+": )?(no kubeconfig with a current context|kubeconfig: )`, output, "%s: %s", path, line)
			}
			checked++
		}
	}
	assert.Greater(t, checked, 20)
}

// testDemo plays the demo, and then the console blocks of the README and the tutorial on its cluster.
func testDemo(t *testing.T, programs string) {
	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		temp := t.TempDir()
		demo := exec.CommandContext(t.Context(), filepath.Join(programs, "demo"), "--keep")
		demo.Env, demo.Stderr = append(os.Environ(), "TMPDIR="+temp), os.Stderr
		stdout, err := demo.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, demo.Start())
		var kubeconfig string
		for lines := bufio.NewScanner(stdout); kubeconfig == "" && lines.Scan(); {
			_, kubeconfig, _ = strings.Cut(lines.Text(), "export KUBECONFIG=")
		}
		require.NotEmpty(t, kubeconfig, "the demo ended early")

		replay(t, programs, kubeconfig, pages(t)[root+"/"+page])

		require.NoError(t, errors.Join(demo.Process.Signal(os.Interrupt), demo.Wait()))
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

// replay runs a page's console blocks. Each line of output that they show must come, where … is any text.
func replay(t *testing.T, programs, kubeconfig, text string) {
	binaries, err := testcluster.Binaries(t.Context(), nil, "kubectl")
	require.NoError(t, err)
	folder, path := t.TempDir(), programs+":"+filepath.Dir(binaries["kubectl"])+":"+os.Getenv("PATH")
	require.NoError(t, os.WriteFile(filepath.Join(folder, "rules.yaml"), []byte(rulesIn(text)[0]), 0o600))
	steps := strings.Split("\n"+strings.Join(blocks(text, "console"), ""), "\n$ ")[1:]
	require.NotEmpty(t, steps)
	for _, step := range steps {
		line, shown, _ := strings.Cut(step, "\n")
		output, err := shell(t, folder, path, kubeconfig, line)
		require.True(t, err == nil || strings.Contains(line, "# exits 1"), "%s\n%s", line, output)
		for want := range strings.Lines(shown) {
			assert.Regexp(t, strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), "…", ".*"), output, line)
		}
	}
}
