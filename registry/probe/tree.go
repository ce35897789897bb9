package probe

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const (
	maxPathBytes = 4096 // the limits of Linux
	maxLinks     = 40

	// A long name or link target counts as several entries, so that entries bound memory.
	bytesPerEntry = 256

	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// tree is the file system of an image, without the files' contents.
type tree struct {
	root  *file
	layer int // the one being applied, from 1

	bytes, maxBytes     int64
	entries, maxEntries int
}

type file struct {
	mode     fs.FileMode
	uid, gid int64
	link     string
	program  program
	children map[string]*file

	layer  int // the last that wrote this file, or anything below it
	pruned int // the last that removed the lower layers' files from it
	// doubtful is set for the effects of writing through a lower layer's symlink. An overlay file
	// system then hides the link behind a new folder, while a plain unpack follows it.
	doubtful bool
}

func newTree(maxBytes int64, maxEntries int) *tree {
	return &tree{root: newFolder(0), maxBytes: maxBytes, maxEntries: maxEntries}
}

func newFolder(layer int) *file {
	return &file{mode: fs.ModeDir | 0o755, children: map[string]*file{}, layer: layer}
}

func (f *file) isLink() bool { return f.mode&fs.ModeSymlink != 0 }

func (t *tree) tooLarge() error {
	return fmt.Errorf("the image is larger than the limit of %d bytes", t.maxBytes)
}

func (t *tree) count(textBytes int) error {
	if t.entries += 1 + textBytes/bytesPerEntry; t.entries > t.maxEntries {
		return fmt.Errorf("the image has more than the limit of %d entries", t.maxEntries)
	}
	return nil
}

// add applies one entry of the current layer.
func (t *tree) add(header *tar.Header, content program) error {
	if max(len(header.Name), len(header.Linkname)) > maxPathBytes {
		return fmt.Errorf("a path is longer than %d bytes", maxPathBytes)
	}
	folder, name := path.Split(path.Clean("/" + header.Name))
	if err := t.count(len(name) + len(header.Linkname) + len(content.interpreter) + len(content.argument)); err != nil {
		return err
	}
	if name == "" || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	parent, doubtful, err := t.makeFolders(folder)
	if err != nil {
		return fmt.Errorf("unpack %s: %w", header.Name, err)
	}
	if hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix); isWhiteout {
		t.whiteOut(parent, hidden, name == opaqueWhiteout, doubtful)
		return nil
	}

	added := &file{
		mode: header.FileInfo().Mode(), uid: int64(header.Uid), gid: int64(header.Gid),
		link: strings.Clone(header.Linkname), program: content,
	}
	switch old := parent.children[name]; {
	case header.Typeflag == tar.TypeLink:
		// A hard link is the file itself, and outlives the removal of its first name.
		target, _, err := (&view{tree: t, user: superuser()}).find("/"+header.Linkname, false)
		if err != nil || target.mode.IsDir() {
			return fmt.Errorf("%s is a hard link to %s, which is no file", header.Name, header.Linkname)
		}
		*added = *target
	case added.mode.IsDir() && old != nil && old.mode.IsDir():
		added.children, added.pruned, added.doubtful = old.children, old.pruned, old.doubtful
	case added.mode.IsDir():
		added.children = map[string]*file{}
	}
	added.layer, added.doubtful = t.layer, added.doubtful || (doubtful && !added.mode.IsDir())
	parent.children[strings.Clone(name)] = added
	return nil
}

// makeFolders returns the folder at a path, following links and creating what is missing.
func (t *tree) makeFolders(folder string) (parent *file, doubtful bool, err error) {
	trail, pending, links := []*file{t.root}, strings.Split(folder, "/"), 0
	for len(pending) > 0 {
		name, current := pending[0], trail[len(trail)-1]
		pending = pending[1:]
		switch next := current.children[name]; {
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next != nil && next.isLink():
			if links++; links > maxLinks {
				return nil, false, errLinkLoop
			}
			if next.layer < t.layer {
				next.doubtful, doubtful = true, true
			}
			if path.IsAbs(next.link) {
				trail = trail[:1]
			}
			pending = slices.Concat(strings.Split(next.link, "/"), pending)
		case next != nil && next.mode.IsDir():
			next.layer = t.layer
			trail = append(trail, next)
		case len(trail) > maxPathBytes/2:
			return nil, false, errors.New("its folders nest too deeply")
		default:
			if err := t.count(len(name)); err != nil {
				return nil, false, err
			}
			created := newFolder(t.layer)
			created.doubtful = next != nil // a file was in the way
			current.children[strings.Clone(name)] = created
			trail = append(trail, created)
		}
	}
	return trail[len(trail)-1], doubtful, nil
}

// whiteOut removes a name, or with opaque all of a folder's names, from the lower layers only.
func (t *tree) whiteOut(folder *file, name string, opaque, doubtful bool) {
	switch hidden := folder.children[name]; {
	case doubtful && opaque:
		folder.doubtful = true
	case opaque:
		t.prune(folder)
	case hidden == nil:
	case doubtful:
		hidden.doubtful = true
	case hidden.layer < t.layer:
		delete(folder.children, name)
	default:
		t.prune(hidden)
	}
}

func (t *tree) prune(folder *file) {
	if folder.pruned == t.layer {
		return
	}
	folder.pruned = t.layer
	for name, child := range folder.children {
		if child.layer < t.layer {
			delete(folder.children, name)
		} else {
			t.prune(child)
		}
	}
}
