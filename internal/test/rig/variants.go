package rig

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// AsSaved returns a text file as editors and shells save it.
func AsSaved(text string) map[string][]byte {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string][]byte{
		"clean":        []byte(text),
		"BOM":          []byte("\uFEFF" + text),
		"CRLF":         []byte(crlf),
		"stray spaces": []byte("\n" + strings.ReplaceAll(text, "\n", "  \n") + " \n\n"),
		"UTF-16LE":     wide("\uFEFF"+crlf, binary.LittleEndian),
		"UTF-16BE":     wide("\uFEFF"+text, binary.BigEndian),
	}
}

// UnmarkedUTF16 returns text as UTF-16 without a byte order mark, which no reader accepts.
func UnmarkedUTF16(text string) []byte { return wide(text, binary.LittleEndian) }

func wide(text string, order binary.AppendByteOrder) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}
