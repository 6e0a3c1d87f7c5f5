cmake_minimum_required(VERSION 3.21)
project(nucleo-f446re_demo C)

option(PLANT_DEFECT "Miscalculate the temperature, to see the plans fail" OFF)

set(LINKER_SCRIPT ${PROJECT_SOURCE_DIR}/stm32f446re.ld)
add_executable(${PROJECT_NAME} src/startup.c src/main.c src/can.c src/console.c src/sensor.c src/uart.c)
set_target_properties(${PROJECT_NAME} PROPERTIES SUFFIX .elf C_STANDARD 11 LINK_DEPENDS ${LINKER_SCRIPT})
target_compile_options(${PROJECT_NAME} PRIVATE
    -Og -Wall -Wextra -ffreestanding -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
target_compile_definitions(${PROJECT_NAME} PRIVATE $<$<BOOL:${PLANT_DEFECT}>:PLANT_DEFECT>)
# No C library: libgcc alone supplies the floating-point arithmetic.
target_link_options(${PROJECT_NAME} PRIVATE -nostdlib -T${LINKER_SCRIPT} -Wl,--gc-sections,--nmagic)
target_link_libraries(${PROJECT_NAME} PRIVATE gcc)
