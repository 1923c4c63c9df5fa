/* Only musl's dynamic loader honours RELRO. In a static program the segment would stay writable,
   whatever readelf says, so this protects it before main. */
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static int protect(struct dl_phdr_info *program, size_t size, void *unused) {
    size_t page = ~(getauxval(AT_PAGESZ) - 1);
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        size_t start = program->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO &&
            mprotect((void *)(start & page), (end & page) - (start & page), PROT_READ))
            abort();
    }
    return 1;
}

__attribute__((constructor)) static void protect_relro(void) { dl_iterate_phdr(protect, NULL); }
