package cli

import "io"

func (s *server) writePage(out io.Writer) error {
	_, err := io.WriteString(out, Escape(s.name))
	return err
}
