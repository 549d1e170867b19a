/* platform_find_cfi() for ELF. A module's unwind table is its .eh_frame_hdr. */
#include "agent/platform.h"
#include "agent/stack/cfi.h"
#include "agent/stack/reader.h"
#include "proto/base/search.h"

/* DW_EH_PE_*: how a pointer is encoded. */
enum {
    PE_ABSPTR = 0x00,
    PE_ULEB128 = 0x01,
    PE_UDATA2 = 0x02,
    PE_UDATA4 = 0x03,
    PE_UDATA8 = 0x04,
    PE_SLEB128 = 0x09,
    PE_SDATA2 = 0x0a,
    PE_SDATA4 = 0x0b,
    PE_SDATA8 = 0x0c,
    PE_FORMAT_MASK = 0x0f,
    PE_PCREL = 0x10,
    PE_DATAREL = 0x30,
    PE_BASE_MASK = 0x70,
};

/* DW_CFA_*. The last three carry an operand in their low bits. */
enum {
    CFA_NOP,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_AARCH64_NEGATE_RA_STATE,
    CFA_GNU_ARGS_SIZE,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED,
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND_MASK = 0x3f,
};

/* A common information entry: what the descriptions of many functions share. */
struct cie {
    const uint8_t *instructions, *end;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint8_t pointer_encoding;
    bool has_augmentation_data, is_signal_frame;
};

static bool read_pointer(const uint8_t **at, uint8_t encoding, uintptr_t *value)
{
    uintptr_t place = (uintptr_t)*at;
    switch (encoding & PE_FORMAT_MASK) {
    case PE_ABSPTR:
    case PE_UDATA8:
    case PE_SDATA8: *value = read_unsigned(at, 8); break;
    case PE_UDATA4: *value = read_unsigned(at, 4); break;
    case PE_UDATA2: *value = read_unsigned(at, 2); break;
    case PE_SDATA4: *value = (uintptr_t)read_signed(at, 4); break;
    case PE_SDATA2: *value = (uintptr_t)read_signed(at, 2); break;
    case PE_ULEB128: *value = read_uleb(at); break;
    case PE_SLEB128: *value = (uintptr_t)read_sleb(at); break;
    default: return false;
    }
    if ((encoding & PE_BASE_MASK) == PE_PCREL) *value += place;
    return (encoding & PE_BASE_MASK) <= PE_PCREL;
}

/* The description of the last function that starts at or before the address, from the table's sorted index. */
static const uint8_t *find_description(const uint8_t *table, uintptr_t address)
{
    if (!table || table[0] != 1 || table[3] != (PE_DATAREL | PE_SDATA4)) return NULL;
    const uint8_t *at = table + 4;
    uintptr_t eh_frame, count;
    if (!read_pointer(&at, table[1], &eh_frame) || !read_pointer(&at, table[2], &count)) return NULL;
    const struct {
        int32_t function, description;
    } *index = (const void *)at;
    intptr_t wanted = (intptr_t)(address - (uintptr_t)table);
    size_t after;
    SEARCH(after, count, index[after].function <= wanted);
    return after ? table + index[after - 1].description : NULL;
}

/* Reads the length that an entry begins with, and returns its end. The 64-bit form is not used in .eh_frame. */
static const uint8_t *read_entry_end(const uint8_t **at)
{
    uint64_t size_bytes = read_unsigned(at, 4);
    return size_bytes == 0 || size_bytes == UINT32_MAX ? NULL : *at + size_bytes;
}

static bool read_augmentation(const char *letters, const uint8_t *at, struct cie *cie)
{
    for (; *letters; letters++) {
        uintptr_t personality;
        switch (*letters) {
        case 'R': cie->pointer_encoding = *at++; break;
        case 'S': cie->is_signal_frame = true; break;
        case 'L': at++; break;
        case 'P':
            at++;
            if (!read_pointer(&at, at[-1] & PE_FORMAT_MASK, &personality)) return false;
            break;
        default: return true; /* The data's length is known, so the rest can be passed over. */
        }
    }
    return true;
}

static bool read_cie(const uint8_t *at, struct cie *cie)
{
    *cie = (struct cie){.end = read_entry_end(&at)};
    if (!cie->end || read_unsigned(&at, 4) != 0) return false;
    uint8_t version = *at++;
    if (version != 1 && version != 3) return false;
    const char *letters = (const char *)at;
    at += strlen(letters) + 1;
    cie->code_alignment = read_uleb(&at);
    cie->data_alignment = read_sleb(&at);
    if (read_uleb(&at) != REGISTER_PC) return false;
    cie->instructions = at;
    if (letters[0] != 'z') return letters[0] == '\0';
    uint64_t data_bytes = read_uleb(&at);
    cie->has_augmentation_data = true;
    cie->instructions = at + data_bytes;
    return read_augmentation(letters + 1, at, cie);
}

/* Vector registers never lead to a caller, so their rules are dropped. */
static void locate(struct cfi *cfi, uint64_t number, enum cfi_how how, int64_t operand)
{
    if (number < REGISTER_COUNT) cfi->row.registers[number] = (struct cfi_location){how, (int32_t)operand};
}

static void restore(struct cfi *cfi, uint64_t number)
{
    if (number < REGISTER_COUNT) cfi->row.registers[number] = cfi->initial.registers[number];
}

static int32_t skip_expression(const struct cfi *cfi, const uint8_t **at)
{
    int32_t operand = (int32_t)(*at - cfi->table);
    uint64_t size_bytes = read_uleb(at);
    *at += size_bytes;
    return operand;
}

/* The instructions whose first operand is the register that they locate. */
static bool run_register_instruction(struct cfi *cfi, uint8_t opcode, const uint8_t **at, int64_t scale)
{
    uint64_t number = read_uleb(at);
    switch (opcode) {
    case CFA_OFFSET_EXTENDED: locate(cfi, number, CFI_AT_OFFSET, (int64_t)read_uleb(at) * scale); break;
    case CFA_OFFSET_EXTENDED_SF: locate(cfi, number, CFI_AT_OFFSET, read_sleb(at) * scale); break;
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED: locate(cfi, number, CFI_AT_OFFSET, -(int64_t)read_uleb(at) * scale); break;
    case CFA_VAL_OFFSET: locate(cfi, number, CFI_IS_OFFSET, (int64_t)read_uleb(at) * scale); break;
    case CFA_VAL_OFFSET_SF: locate(cfi, number, CFI_IS_OFFSET, read_sleb(at) * scale); break;
    case CFA_RESTORE_EXTENDED: restore(cfi, number); break;
    case CFA_UNDEFINED: locate(cfi, number, CFI_UNDEFINED, 0); break;
    case CFA_SAME_VALUE: locate(cfi, number, CFI_SAME, 0); break;
    case CFA_REGISTER: locate(cfi, number, CFI_IN_REGISTER, (int64_t)read_uleb(at)); break;
    case CFA_EXPRESSION: locate(cfi, number, CFI_AT_EXPRESSION, skip_expression(cfi, at)); break;
    case CFA_VAL_EXPRESSION: locate(cfi, number, CFI_IS_EXPRESSION, skip_expression(cfi, at)); break;
    default: return false;
    }
    return true;
}

/* Runs instructions that begin to describe the code at location, until they have passed the address. */
static bool run(struct cfi *cfi, const struct cie *cie, const uint8_t *at, const uint8_t *end, uintptr_t location,
                uintptr_t address)
{
    struct cfi_row *row = &cfi->row;
    int64_t scale = cie->data_alignment;
    unsigned remembered = 0;
    while (at < end && location <= address) {
        uint8_t opcode = *at++, operand = opcode & CFA_OPERAND_MASK;
        switch (opcode > CFA_OPERAND_MASK ? opcode - operand : opcode) {
        case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
        case CFA_AARCH64_NEGATE_RA_STATE: /* Every return address is taken to be signed. */
        case CFA_NOP: break;
        case CFA_GNU_ARGS_SIZE: read_uleb(&at); break;
        case CFA_ADVANCE_LOC: location += operand * cie->code_alignment; break;
        case CFA_ADVANCE_LOC1: location += read_unsigned(&at, 1) * cie->code_alignment; break;
        case CFA_ADVANCE_LOC2: location += read_unsigned(&at, 2) * cie->code_alignment; break;
        case CFA_ADVANCE_LOC4: location += read_unsigned(&at, 4) * cie->code_alignment; break;
        case CFA_SET_LOC:
            if (!read_pointer(&at, cie->pointer_encoding, &location)) return false;
            break;
        case CFA_OFFSET: locate(cfi, operand, CFI_AT_OFFSET, (int64_t)read_uleb(&at) * scale); break;
        case CFA_RESTORE: restore(cfi, operand); break;
        case CFA_REMEMBER_STATE:
            if (remembered == CFI_MAX_REMEMBERED) return false;
            cfi->remembered[remembered++] = *row;
            break;
        case CFA_RESTORE_STATE:
            if (remembered == 0) return false;
            *row = cfi->remembered[--remembered];
            break;
        case CFA_DEF_CFA:
        case CFA_DEF_CFA_SF:
        case CFA_DEF_CFA_REGISTER:
            row->cfa = (struct cfi_location){CFI_IN_REGISTER, (int32_t)read_uleb(&at)};
            if (opcode == CFA_DEF_CFA) row->cfa_offset = (int64_t)read_uleb(&at);
            if (opcode == CFA_DEF_CFA_SF) row->cfa_offset = read_sleb(&at) * scale;
            break;
        case CFA_DEF_CFA_OFFSET: row->cfa_offset = (int64_t)read_uleb(&at); break;
        case CFA_DEF_CFA_OFFSET_SF: row->cfa_offset = read_sleb(&at) * scale; break;
        case CFA_DEF_CFA_EXPRESSION:
            row->cfa = (struct cfi_location){CFI_IS_EXPRESSION, skip_expression(cfi, &at)};
            break;
        default:
            if (!run_register_instruction(cfi, opcode, &at, scale)) return false;
        }
    }
    return true;
}

bool platform_find_cfi(struct cfi *cfi, const uint8_t *table, uintptr_t address)
{
    const uint8_t *at = find_description(table, address);
    const uint8_t *end = at ? read_entry_end(&at) : NULL;
    if (!end) return false;
    uint64_t cie_distance = read_unsigned(&at, 4);
    struct cie cie;
    uintptr_t start, size_bytes;
    if (!read_cie(at - 4 - cie_distance, &cie) || !read_pointer(&at, cie.pointer_encoding, &start) ||
        !read_pointer(&at, cie.pointer_encoding & PE_FORMAT_MASK, &size_bytes) || address - start >= size_bytes)
        return false;
    if (cie.has_augmentation_data) {
        uint64_t data_bytes = read_uleb(&at);
        at += data_bytes;
    }

    cfi->table = table;
    cfi->is_signal_frame = cie.is_signal_frame;
    memset(&cfi->row, 0, sizeof cfi->row);
    if (!run(cfi, &cie, cie.instructions, cie.end, start, address)) return false;
    cfi->initial = cfi->row;
    return run(cfi, &cie, at, end, start, address) && cfi->row.cfa.how != CFI_SAME;
}
