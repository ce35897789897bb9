package page

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type params = map[string]any

// browser is one tab of Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *bufio.Reader
	session  string
	lastID   int
	// requests and complaints are what the page has asked for and logged since it was opened.
	requests, complaints []string
	loaded               bool
}

func startBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "this test needs Chromium on the PATH")
	theirInput, commands, err := os.Pipe()
	require.NoError(t, err)
	answers, theirOutput, err := os.Pipe()
	require.NoError(t, err)
	profile, err := os.MkdirTemp("", "kubesweep-chromium-") //nolint:usetesting // its child processes may still write there when the test ends
	require.NoError(t, err)
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + profile, "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
		"--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	command := exec.CommandContext(t.Context(), path, args...)
	command.ExtraFiles = []*os.File{theirInput, theirOutput}
	command.Cancel, command.WaitDelay = commands.Close, 5*time.Second // it ends with its pipe
	require.NoError(t, command.Start())
	t.Cleanup(func() { _, _, _ = command.Wait(), answers.Close(), os.RemoveAll(profile) })
	require.NoError(t, theirInput.Close())
	require.NoError(t, theirOutput.Close())
	require.NoError(t, answers.SetReadDeadline(time.Now().Add(3*time.Minute)))

	b := &browser{t: t, commands: commands, answers: bufio.NewReader(answers)}
	target := b.call("Target.createTarget", params{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	for _, domain := range []string{"Page", "Network", "Log", "Runtime"} {
		b.call(domain+".enable", nil)
	}
	b.call("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	return b
}

type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
	ExceptionDetails    json.RawMessage
}

type message struct {
	ID            int
	Method        string
	Params, Error json.RawMessage
	Result        result
}

func (b *browser) receive() (next message) {
	text, err := b.answers.ReadBytes(0)
	require.NoError(b.t, err)
	require.NoError(b.t, json.Unmarshal(text[:len(text)-1], &next))
	switch next.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		require.NoError(b.t, json.Unmarshal(next.Params, &sent))
		b.requests = append(b.requests, sent.Request.URL)
	case "Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled":
		b.complaints = append(b.complaints, string(next.Params))
	}
	return next
}

func (b *browser) call(method string, with params) result {
	b.lastID++
	text, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.lastID, b.session, method, with})
	require.NoError(b.t, err)
	_, err = b.commands.Write(append(text, 0))
	require.NoError(b.t, err)
	for {
		if next := b.receive(); next.ID == b.lastID {
			require.Empty(b.t, string(next.Error)+string(next.Result.ExceptionDetails), "%s %v", method, with)
			return next.Result
		}
	}
}

// open shows a page in a window of that width, and returns its address.
func (b *browser) open(t *testing.T, page Page, width int, scripts bool) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "report.html"))
	require.NoError(t, err)
	require.NoError(t, page.Write(file))
	require.NoError(t, file.Close())
	b.t = t
	b.call("Emulation.setScriptExecutionDisabled", params{"value": !scripts})
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
	b.requests, b.complaints, b.loaded = nil, nil, false
	for b.call("Page.navigate", params{"url": "file://" + file.Name()}); !b.loaded; {
		b.receive()
	}
	return "file://" + file.Name()
}

func evaluate[T any](b *browser, expression string) (value T) {
	require.NoError(b.t, json.Unmarshal(b.call("Runtime.evaluate", params{"expression": expression, "returnByValue": true}).Result.Value, &value))
	return value
}

// visible has the text of the elements that a reader can see.
func (b *browser) visible(selector string) []string {
	return evaluate[[]string](b, "[...document.querySelectorAll('"+selector+"')].filter(e => e.checkVisibility()).map(e => e.textContent)")
}

func (b *browser) press(key string) {
	event := params{"type": "keyDown", "key": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "ArrowDown": 40}[key]}
	if key == "Enter" {
		event["text"] = "\r"
	}
	b.call("Input.dispatchKeyEvent", event)
	event["type"] = "keyUp"
	b.call("Input.dispatchKeyEvent", event)
}

// tabTo presses Tab until the control with that label has the focus.
func (b *browser) tabTo(label string) {
	for range 40 {
		if b.press("Tab"); evaluate[string](b, "document.activeElement.ariaLabel ?? document.activeElement.textContent.slice(0, 80)") == label {
			return
		}
	}
	require.Fail(b.t, "the keyboard does not reach "+label)
}
