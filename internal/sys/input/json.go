package input

import (
	"bytes"
	"encoding/json"
)

// CheckJSON measures the first value in data, so that it is safe to decode. Its
// error is a *LimitError, or that of package json.
func (r *Reader) CheckJSON(data []byte) error {
	if err := r.countPiece(data); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return r.countJSON(decoder, place{})
}

func (r *Reader) countJSON(decoder *json.Decoder, at place) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	text, _ := token.(string)
	if err := r.countValue(0, at, text); err != nil {
		return err
	}
	opening, nests := token.(json.Delim)
	if !nests {
		return nil
	}
	for decoder.More() {
		inner := at.inList()
		if opening == '{' {
			key, err := readKey(decoder)
			if err != nil {
				return err
			}
			inner = at.underKey(key)
		}
		if err := r.countJSON(decoder, inner); err != nil {
			return err
		}
	}
	_, err = decoder.Token() // the closing bracket
	return err
}

func readKey(decoder *json.Decoder) (string, error) {
	token, err := decoder.Token()
	if err != nil {
		return "", err
	}
	key, _ := token.(string)
	return key, checkKey(0, key)
}
