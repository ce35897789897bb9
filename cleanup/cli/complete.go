package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// completeWord asks for completions. The word and the answer's form are those that kubectl expects of a plugin.
const completeWord = "__complete"

// In a script, %[1]s is the binary. Where it offers nothing, the shell completes file names.
const (
	bashScript = `_%[1]s() {
  local IFS=$'\n'
  COMPREPLY=($(%[1]s __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | grep -v '^:'))
}
complete -o default -F _%[1]s %[1]s
`
	zshScript = `#compdef %[1]s
_%[1]s() {
  local -a offers=(${(f)"$(%[1]s __complete "${(@)words[2,CURRENT]}" 2>/dev/null | grep -v '^:')"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
compdef _%[1]s %[1]s
`
	fishScript = `complete -c %[1]s -a '(%[1]s __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null | string match -v ":*")'
`
)

func printCompletionScript(out io.Writer, name string, args []string) error {
	binary, plugin, _ := strings.Cut(name, " ")
	if binary == "kubectl" {
		return Usagef("kubectl completes its plugins itself: put a link to this file on the PATH, named kubectl_complete-%s", plugin)
	}
	scripts := map[string]string{"bash": bashScript, "zsh": zshScript, "fish": fishScript}
	if len(args) == 0 || scripts[args[0]] == "" {
		return Usagef("name a shell, as in: source <(%s completion bash). There are bash, zsh and fish", binary)
	}
	_, err := fmt.Fprintf(out, scripts[args[0]], binary)
	return err
}

func printCompletions(out io.Writer, command described, words []string) {
	if len(words) == 0 {
		words = []string{""}
	}
	for _, offer := range command.complete(words) {
		if strings.HasPrefix(offer, words[len(words)-1]) {
			fmt.Fprintln(out, offer)
		}
	}
	fmt.Fprintln(out, ":0")
}

func (c Commands) complete(words []string) []string {
	if len(words) == 1 {
		return c.names()
	}
	if command, ok := c.Commands[words[0]].(described); ok {
		return command.complete(words[1:])
	}
	return nil
}

func (p Program) complete(words []string) []string {
	return p.commandLine(p.Name, new(commonFlags)).complete(words)
}

func (t Tool) complete(words []string) []string {
	return t.commandLine(t.Name, new(commonFlags)).complete(words)
}

// choices annotates a flag with the values that it takes.
const choices = "choices"

func (c *commandLine) complete(words []string) (offers []string) {
	if len(words) > 1 {
		if f, _, hasValue := c.resolve(words[len(words)-2]); f != nil && !hasValue && f.NoOptDefVal == "" {
			return f.Annotations[choices]
		}
	}
	if !strings.HasPrefix(words[len(words)-1], "-") {
		return nil
	}
	for _, name := range slices.Sorted(slices.Values(c.names())) {
		offers = append(offers, "--"+name)
	}
	return offers
}
