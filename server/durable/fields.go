package durable

import "encoding/binary"

// AppendNumbers appends fields of a store's record, as unsigned varints.
func AppendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

// Bit is the number that stands for a flag in a record.
func Bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// Fields reads what [AppendNumbers] wrote. Once a field is malformed, all are zero.
type Fields struct {
	Rest   []byte
	Failed bool
}

// Number reads the next field.
func (f *Fields) Number() uint64 {
	number, size := binary.Uvarint(f.Rest)
	if size <= 0 {
		*f = Fields{Failed: true}
		return 0
	}
	f.Rest = f.Rest[size:]
	return number
}

// Count reads the length of a list or text, which cannot exceed the bytes that follow.
func (f *Fields) Count() int {
	count := f.Number()
	if count > uint64(len(f.Rest)) {
		*f = Fields{Failed: true}
		return 0
	}
	return int(count)
}
