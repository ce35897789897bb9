package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// Linux follows this many #! lines in a row.
	maxInterpreters = 5
)

// checkCommand says what the container will run, or why it cannot.
func (p *Prober) checkCommand(ctx context.Context, s subject, from *source, chosen build, on platform) (string, error) {
	image := fmt.Sprintf("%s (%s)", s.container.Image, on)
	if on.os != "linux" {
		return "", fmt.Errorf("%s exists, but commands are checked only on Linux", image)
	}
	manifest, err := from.top, error(nil)
	if chosen.digest != manifest.digest {
		manifest, err = from.manifest(ctx, chosen.digest)
	}
	var config imageConfig
	if err == nil {
		config, err = from.config(ctx, manifest)
	}
	if err != nil {
		return "", fmt.Errorf("read %s: %w", image, err)
	}
	if err := s.checkNonRoot(config.Config.User, image); err != nil {
		return "", err
	}
	command, err := s.command(config, image)
	if err != nil {
		return "", err
	}
	files, err := p.readTree(ctx, from, manifest)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", image, err)
	}

	err = s.newStart(files, config, on, image).run(command, 0)
	if entrypoint := config.entrypoint(); isObstacle(err) && len(entrypoint) > 0 && entrypoint[0] != command {
		err = obstaclef("%w; its entrypoint is %s", err, quoted(entrypoint[0]))
	}
	return fmt.Sprintf("%s is in %s", quoted(command), image), err
}

func (c imageConfig) entrypoint() []string {
	if entrypoint := c.Config.Entrypoint; len(entrypoint) != 1 || entrypoint[0] != "" {
		return entrypoint
	}
	return nil
}

// checkNonRoot is the kubelet's own test before it creates a container.
func (s subject) checkNonRoot(imageUser, image string) error {
	if nonRoot := s.security().RunAsNonRoot; nonRoot == nil || !*nonRoot {
		return nil
	}
	switch s.user(imageUser).uid {
	case 0:
		return obstaclef("%s would run as root, which runAsNonRoot forbids; set runAsUser", image)
	case unknownID:
		return obstaclef("%s names its user %q, and runAsNonRoot needs a number; set runAsUser", image, imageUser)
	}
	return nil
}

// command returns the first word of what the container runs.
func (s subject) command(config imageConfig, image string) (string, error) {
	switch entrypoint := config.entrypoint(); {
	case len(s.container.Command) > 0:
		return environmentOf(s.container).expand(s.container.Command[0])
	case len(entrypoint) > 0:
		return entrypoint[0], nil
	case len(s.container.Args) > 0:
		return environmentOf(s.container).expand(s.container.Args[0])
	case len(config.Config.Cmd) > 0:
		return config.Config.Cmd[0], nil
	}
	return "", obstaclef("%s has no entrypoint, and the container gives no command", image)
}

// start is the attempt to start one container.
type start struct {
	view
	on            platform
	image         string
	workingDir    string
	searchPath    string
	searchPathErr error
	otherRuntime  bool
}

func (s subject) newStart(files *tree, config imageConfig, on platform, image string) *start {
	st := &start{
		view: view{tree: files, user: s.user(config.Config.User)}, on: on, image: image,
		workingDir: "/" + cmp.Or(s.container.WorkingDir, config.Config.WorkingDir), otherRuntime: s.pod.RuntimeClassName != nil,
	}
	st.searchPath, st.searchPathErr = environmentOf(s.container).searchPath(config.Config.Env)
	st.mounts = []string{"/proc", "/dev", "/sys"}
	for _, mount := range s.container.VolumeMounts {
		st.mount(mount.MountPath)
	}
	return st
}

// run looks a command up as runc does, and then loads it as the kernel does.
func (st *start) run(command string, depth int) error {
	if strings.Contains(command, "/") {
		return st.load(command, depth)
	}
	if st.searchPathErr != nil {
		return fmt.Errorf("%s cannot be looked up: %w", quoted(command), st.searchPathErr)
	}
	for folder := range strings.SplitSeq(st.searchPath, ":") {
		candidate := cmp.Or(folder, ".") + "/" + command
		_, err := st.executable(candidate)
		switch {
		case isObstacle(err):
		case err != nil:
			return err
		case depth == 0 && !path.IsAbs(folder):
			return obstaclef("%s is found in %s only through a relative PATH entry, which the runtime refuses", quoted(command), st.image)
		default:
			return st.load(candidate, depth)
		}
	}
	return obstaclef("%s is not in %s: there is no such executable on the PATH %s", quoted(command), st.image, st.searchPath)
}

func (st *start) executable(name string) (*file, error) {
	absolute := name
	if !path.IsAbs(name) {
		absolute = st.workingDir + "/" + name
	}
	found, _, err := st.find(absolute, true)
	if err == nil && !found.mode.IsRegular() {
		return nil, obstaclef("%s is not a regular file in %s", quoted(name), st.image)
	}
	if err == nil {
		err = st.user.mayExecute(found)
	}
	switch {
	case err == nil:
		return found, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, obstaclef("%s is not in %s", quoted(name), st.image)
	case errors.Is(err, fs.ErrPermission):
		return nil, obstaclef("%s is not executable in %s", quoted(name), st.image)
	case errors.Is(err, errLinkLoop):
		return nil, obstaclef("%s is a loop of symbolic links in %s", quoted(name), st.image)
	}
	return nil, fmt.Errorf("%s cannot be checked in %s: %w", quoted(name), st.image, err)
}

func (st *start) load(name string, depth int) error {
	found, err := st.executable(name)
	if err != nil {
		return err
	}
	switch content := found.program; {
	case content.format == unrecognised && st.otherRuntime:
		return fmt.Errorf("%s in %s is no Linux program, but the Pod's runtime class may run it", quoted(name), st.image)
	case content.format == unrecognised:
		return obstaclef("%s in %s is neither a binary nor a script with a #! line", quoted(name), st.image)
	case content.format == script && depth >= maxInterpreters:
		return obstaclef("the #! lines in %s form a loop", st.image)
	case content.format == script:
		err = st.load(content.interpreter, depth+1)
		if viaEnv := path.Base(content.interpreter) == "env" && content.argument != ""; err == nil && viaEnv && !strings.ContainsAny(content.argument, " =") && content.argument[0] != '-' {
			err = st.run(content.argument, depth+1)
		}
		return neededBy(err, name, "interpreter", depth)
	case !content.runsOn(st.on):
		return obstaclef("%s in %s is built for another CPU (%s)", quoted(name), st.image, strings.TrimPrefix(content.machine.String(), "EM_"))
	case content.interpreter != "":
		_, err = st.executable(content.interpreter)
		return neededBy(err, name, "loader", 0)
	}
	return nil
}

func neededBy(err error, name, role string, depth int) error {
	if err == nil || depth > 0 {
		return err
	}
	return fmt.Errorf("%s needs its %s: %w", quoted(name), role, err)
}

// quoted makes spaces and invisible characters in a name visible.
func quoted(name string) string {
	if name == "" || strings.Contains(name, " ") || phrase.Printable(name) != name {
		return strconv.Quote(name)
	}
	return name
}
