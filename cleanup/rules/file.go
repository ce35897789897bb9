package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/rules/internal/window"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// File is a valid rules file. It never changes, and is safe for concurrent use.
type File struct{ rules []*compiled }

// mistake is an error in a file.
type mistake string

func (m mistake) Error() string { return string(m) }

func (mistake) Unwrap() error { return cleanup.ErrInvalid }

// Load is [Parse] of the file at a path.
func Load(path string) (*File, error) {
	input, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = input.Close() }()
	return Parse(path, input)
}

// Parse reads a rules file of up to 256 KiB. The error is [cleanup.ErrInvalid], and has a line of
// the form "NAME:LINE: problem" for each of the first 20 mistakes.
func Parse(name string, input io.Reader) (*File, error) {
	file, p := &File{}, &problems{source: source{name, map[any]int{}}}
	var doc document
	if err := decode(p, input, &doc); err != nil {
		return nil, mistake(phrase.Printable(fmt.Sprintf("%s: %v", name, err)))
	}
	switch {
	case doc.APIVersion != "" && doc.APIVersion != apiVersion:
		p.found = nil // the keys of another version are no mistakes
		p.at(&doc.APIVersion, "the apiVersion is %.64q, and this release reads %s", doc.APIVersion, apiVersion)
	case len(p.found) > 0 && (doc.Kind == kind || doc.Rules == nil):
	case doc.APIVersion == "" || doc.Kind != kind:
		p.found = nil // nor are those of another tool's rules
		p.at(&doc.Kind, "a rules file begins with \"apiVersion: %s\" and \"kind: %s\"", apiVersion, kind)
	case len(doc.Rules) == 0 || len(doc.Rules) > maxRules:
		p.at(&doc.Rules, "there are %d rules: give 1 to %d", len(doc.Rules), maxRules)
	default:
		named, schedule := map[string]int{}, p.schedule(window.Schedule{}, doc.During, doc.NotDuring)
		for i := range doc.Rules {
			r := &doc.Rules[i]
			if line := named[r.Name]; line > 0 {
				p.at(&r.Name, "the name %q is already on line %d", r.Name, line)
			}
			named[r.Name] = p.lines[&r.Name]
			file.rules = append(file.rules, compile(p, r, schedule))
		}
	}
	if err := p.err(); err != nil {
		return nil, err
	}
	return file, nil
}

// Join returns the rules of several files, in order. Each keeps the windows of its own file. Two
// rules of one name are a mistake, since they would share their warnings.
func Join(files ...*File) (*File, error) {
	joined, named, p := &File{}, map[string]*compiled{}, &problems{}
	for _, file := range files {
		for _, r := range file.rules {
			if first := named[r.Name]; first != nil {
				p.source = r.origin
				p.at(&r.Name, "the name %q is already on line %d of %s", r.Name, first.origin.lines[&first.Name], first.origin.name)
			}
			named[r.Name], joined.rules = r, append(joined.rules, r)
		}
	}
	if err := p.err(); err != nil {
		return nil, err
	}
	return joined, nil
}

// Only returns the rules of these names, in the file's order. Each must exist.
func (f *File) Only(names ...string) (*File, error) {
	picked := &File{}
	var all []string
	for _, r := range f.rules {
		if all = append(all, r.Name); slices.Contains(names, r.Name) {
			picked.rules = append(picked.rules, r)
		}
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, mistake(fmt.Sprintf("there is no rule %.64q: %s", name, suggest(name, all)))
		}
	}
	return picked, nil
}

// Group returns the rules as a task. No rule reaches beyond the scope. To add to every rule, such
// as a Notify to each [cleanup.Warn], use [cleanup.Group.Wrap].
func (f *File) Group(scope cleanup.Scope) (group cleanup.Group) {
	for _, r := range f.rules {
		pipeline := r.pipeline(scope.Except(r.ExceptNamespaces...))
		if pipeline.MustDecide = true; r.schedule.During != nil || r.schedule.NotDuring != nil {
			pipeline.Window = r.schedule.Opens
		}
		if r.Warn > 0 {
			pipeline.Deleter = cleanup.Warn{Name: r.Name, Revision: r.revision(), Period: r.Warn, Ahead: r.WarnAhead, Deleter: pipeline.Deleter}
		}
		group.Rules = append(group.Rules, cleanup.Rule{Name: r.Name, Pipeline: pipeline})
	}
	return group
}

func (r *compiled) pipeline(scope cleanup.Scope) cleanup.Pipeline {
	if r.ofReleases() {
		return r.releases().Pipeline(scope, r.predicate)
	}
	kinds := cleanup.Kinds{Resources: r.Resources, Except: r.ExceptResources}
	if r.Warn == 0 { // or it must also see the objects that have lost a label, to withdraw their warnings
		kinds.Labels = r.Selector
	}
	return cleanup.Pipeline{Scope: scope, Selector: kinds, Predicate: r.predicate, Deleter: r.deleter, IgnoreMissing: r.IgnoreMissing}
}

// revision changes with what a rule matches and does, and not with its layout, its windows or its period of warning.
func (r rule) revision() string {
	r.Name, r.Description, r.Warn, r.WarnAhead, r.During, r.NotDuring = "", "", 0, false, nil, nil
	meaning, _ := json.Marshal(r) // it holds only strings, numbers and lists of them
	sum := sha256.Sum256(meaning)
	return hex.EncodeToString(sum[:8])
}
